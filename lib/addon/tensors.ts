import type { Handle } from "./handles.js";

export type DType = "float32" | "float16" | "bfloat16" | "int32" | "uint32" | "uint8" | "bool";

export interface NativeTensor {
  handle: Handle<"tensor">;
  shape: number[];
  dtype: DType;
}
