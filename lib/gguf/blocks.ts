import { damaged, lacking, quoted } from "./errors.js";
import type { TensorInfo } from "./header.js";

/** By ggml's number: the name, and the weights and bytes of one block. */
const TYPES: Record<number, [name: string, weights: number, bytes: number]> = {
  0: ["F32", 1, 4],
  1: ["F16", 1, 2],
  2: ["Q4_0", 32, 18],
  3: ["Q4_1", 32, 20],
  6: ["Q5_0", 32, 22],
  7: ["Q5_1", 32, 24],
  8: ["Q8_0", 32, 34],
  10: ["Q2_K", 256, 84],
  11: ["Q3_K", 256, 110],
  12: ["Q4_K", 256, 144],
  13: ["Q5_K", 256, 176],
  14: ["Q6_K", 256, 210],
  20: ["IQ4_NL", 32, 18],
  23: ["IQ4_XS", 256, 136],
  30: ["BF16", 1, 2],
  39: ["MXFP4", 32, 17],
};

// biome-ignore format: a table
const OTHER_TYPES: Record<number, string> = {
  9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 21: "IQ3_S", 22: "IQ2_S", 24: "I8",
  25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8", 34: "TQ1_0",
  35: "TQ2_0", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0", 43: "F8_E4M3",
};

/** A tensor's type and its place in its file, as gguf.json has them. */
export function storageOf({ name, type, shape, file, start }: TensorInfo) {
  const known = TYPES[type];
  if (!known) {
    const names = Object.values(TYPES).map(([name]) => name);
    const feature = `the tensor ${quoted(name)} in the type ${OTHER_TYPES[type] ?? `numbered ${type}`}`;
    throw lacking(file.path, feature, `Use a file with only these: ${names.join(", ")}.`);
  }
  const [dtype, weights, bytes] = known;
  if (shape.includes(0) || (shape.at(-1) as number) % weights !== 0) {
    throw damaged(file.path, `the tensor ${quoted(name)} of shape [${shape}] is not whole blocks of ${dtype}`);
  }
  const end = start + (shape.reduce((product, size) => product * size) / weights) * bytes;
  if (end > file.size) throw damaged(file.path, `the tensor ${quoted(name)} runs past its end`);
  return { dtype, shape, data_offsets: [start, end] as const };
}
