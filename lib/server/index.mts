// `import` and `require` share one copy.
export * from "./index.js";
