// `import` and `require` share one copy of the library, and so one InferenceError and one Tensor.
export * from "./index.js";
