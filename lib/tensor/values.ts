// A tensor's values on their way between typed arrays and the addon.

import { setImmediate } from "node:timers/promises";
import { isInt32Array, isUint8Array, isUint32Array } from "node:util/types";
import type { Handle } from "../addon/handles.js";
import type { DType, NativeTensor } from "../addon/tensors.js";
import { arrayLike, integer, invalid, listOf, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";
import { release, runJob, withAddon } from "../native.js";

export type Values = Float32Array | Int32Array | Uint32Array | Uint8Array;

export const MAX_VALUES = 2 ** 31 - 1;
export const MAX_AXES = 32;
/** Copied in one turn of the event loop. */
const PIECE_BYTES = 4 << 20;

const ARRAYS = {
  float32: Float32Array,
  float16: Float32Array,
  bfloat16: Float32Array,
  int32: Int32Array,
  uint32: Uint32Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

export const checkDType = oneOf(...(Object.keys(ARRAYS) as DType[]));

const countOf = (shape: readonly number[]) => shape.reduce((count, extent) => count * extent, 1);

function allocate(dtype: DType, count: number): Values {
  try {
    return new ARRAYS[dtype](count);
  } catch (cause) {
    throw new InferenceError("OUT_OF_MEMORY", `There is no room for ${count} values. Use a smaller tensor.`, { cause });
  }
}

function dtypeOf(values: unknown): DType {
  return isInt32Array(values) ? "int32" : isUint32Array(values) ? "uint32" : isUint8Array(values) ? "uint8" : "float32";
}

function convert(values: ArrayLike<unknown>, dtype: DType): Values {
  if (ArrayBuffer.isView(values) && dtype !== "bool") {
    if ((values as unknown as Values)[Symbol.toStringTag] === ARRAYS[dtype].name) return values as unknown as Values;
  }
  const converted = allocate(dtype, values.length);
  const exact = !(converted instanceof Float32Array);
  for (let i = 0; i < converted.length; i++) {
    const value = values[i];
    if (typeof value === "number") converted[i] = dtype === "bool" ? Number(value !== 0) : value;
    if (typeof value !== "number" || (exact && dtype !== "bool" && converted[i] !== value)) {
      throw invalid(`values[${i}]`, `a number that ${dtype} can hold`, value);
    }
  }
  return converted;
}

export function writeValues(input: unknown, givenShape: unknown, givenDType: unknown): NativeTensor {
  const values = arrayLike(MAX_VALUES)(input, "values");
  const dtype = checkDType(givenDType ?? dtypeOf(values), "dtype");
  const shape = listOf(integer(0, MAX_VALUES), MAX_AXES)(givenShape ?? [values.length], "shape");
  if (countOf(shape) !== values.length || countOf(shape.map((extent) => extent || 1)) > MAX_VALUES) {
    throw invalid("shape", `one that holds ${values.length} values`, shape);
  }
  const { buffer, byteOffset, byteLength } = convert(values, dtype);
  return withAddon((addon) => addon.tensorFrom(shape, dtype, new Uint8Array(buffer, byteOffset, byteLength)));
}

export async function readValues({ handle, shape, dtype }: NativeTensor): Promise<Values> {
  const source = await runJob<Handle<"values">>((addon, address) => addon.readTensor(...address, handle));
  try {
    const values = allocate(dtype, countOf(shape));
    for (let offset = 0; offset < values.byteLength; offset += PIECE_BYTES) {
      if (offset > 0) await setImmediate();
      const piece = new Uint8Array(values.buffer, offset, Math.min(PIECE_BYTES, values.byteLength - offset));
      withAddon((addon) => addon.copyValues(source, offset, piece));
    }
    return values;
  } finally {
    release(source);
  }
}
