// Calls Tensor's operations with odd arguments. Each must work, or throw an InferenceError that is not INTERNAL.
// Usage: node random-calls.mjs <first seed> <count>. Each call is printed before it is made, so a crash names its cause.

import assert from "node:assert/strict";
import { writeSync } from "node:fs";
import { InferenceError, Tensor } from "mlx-inference";

const FLOATS = ["float32", "float16", "bfloat16"];
const DTYPES = [...FLOATS, "int32", "uint32", "uint8", "bool"];
const countOf = (shape) => shape.reduce((count, extent) => count * extent, 1);

let state;
function below(bound) {
  state = (state + 0x9e3779b9) | 0;
  const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
  return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) >>> 8) % bound;
}
const pick = (...choices) => choices[below(choices.length)];
const mostly = (usual, odd) => (below(8) ? usual : odd);
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

const extent = () => mostly(pick(1, 1, 2, 3, 4), pick(0, 0, 7, 32));
const anyShape = () => times(below(5), extent);
const number = () => mostly(pick(0, 1, -1, 0.5, 3), pick(NaN, Infinity, -Infinity, 1e30, 2 ** 31, -(2 ** 31), 256));
const index = () => mostly(below(9) - 4, pick(2 ** 31 - 1, 1 - 2 ** 31, 2 ** 30, -(2 ** 30), 100, -100));
const axis = () => pick(undefined, 0, -1, below(9) - 4);
const axes = () => pick(axis(), times(below(3), axis));
const flag = () => pick(true, false);
const float = () => mostly(pick("float32", ...FLOATS), pick(...DTYPES));

function near(shape) {
  const at = below(shape.length + 1);
  const changed = pick(shape.toSpliced(at, 1, extent()), shape.toSpliced(at, 1), shape.toSpliced(at, 0, extent()));
  return mostly(shape, pick(changed, changed, anyShape()));
}

function plain(shape, dtype) {
  const value = () => (FLOATS.includes(dtype) ? number() : below(4) - (dtype === "int32" ? 1 : 0));
  return Tensor.from(times(countOf(shape), value), shape, dtype);
}

/** Some are views whose values are not laid out in rows. */
function tensor(wanted = anyShape(), dtype = pick(...DTYPES)) {
  const shape = near(wanted);
  const layout = pick("rows", "rows", "rows", "transposed", "reversed", "strided");
  const all = (value) => shape.map(() => value);
  const make = {
    rows: () => plain(shape, dtype),
    transposed: () => plain(shape.toReversed(), dtype).transpose(),
    reversed: () => plain(shape, dtype).slice(all(-1), all(-1000), all(-1)),
    strided: () =>
      plain(
        shape.map((n, i) => (i ? n : 2 * n)),
        dtype,
      ).slice(all(0), all(1000), all(1).fill(2, 0, 1)),
  };
  return Object.assign(make[layout](), { toJSON: () => `${layout} ${dtype}[${shape}]` });
}

function quantized(rows) {
  const [group, bits, groups, dtype] = [pick(32, 64, 128), pick(2, 3, 4, 5, 6, 8), pick(1, 2), float()];
  const weights = tensor([...rows, (groups * group * bits) / 32], mostly("uint32", pick(...DTYPES)));
  const parts = [weights, ...times(2, () => tensor([...rows, groups], mostly(dtype, float())))];
  return { parts, width: groups * group, grouping: [group, bits] };
}

const batch = () => times(pick(0, 0, 1, 2), extent);
const binary = (shape = anyShape()) => [tensor(shape), below(3) ? tensor(shape.slice(below(3))) : number()];
const unary = () => [tensor()];
const reduction = () => [tensor(), axes(), flag()];
const gain = (shape) => pick(null, tensor(shape.slice(-1), float()));

/** Each returns the receiver, then the arguments. */
const CALLS = {
  ...{ add: binary, sub: binary, mul: binary, div: binary, exp: unary, log: unary, sqrt: unary },
  ...{ sum: reduction, mean: reduction, max: reduction },
  matmul: (k = extent()) => [tensor([...batch(), extent(), k], float()), tensor([...batch(), k, extent()], float())],
  softmax: () => [tensor(), axis()],
  argmax: () => [tensor(), axis()],
  reshape: (shape = anyShape()) => [tensor(shape), near(shape.toReversed().map((n) => pick(n, n, -1)))],
  transpose: (shape = anyShape()) => [tensor(shape), near([...shape.keys()].reverse())],
  slice: (shape = anyShape()) => [tensor(shape), ...times(pick(2, 3), () => near(shape).map(index))],
  concat: (shape = anyShape()) => [tensor(shape), times(below(3), () => tensor(shape)), axis()],
  take: () => [tensor(), tensor(batch(), pick("int32", "uint32", pick(...DTYPES))), axis()],
  topk: () => [tensor(), pick(1, 2, index()), axis()],
  astype: () => [tensor(), pick(...DTYPES)],
  rmsNorm: (shape = anyShape()) => [tensor(shape, float()), gain(shape), pick(0, 1e-5)],
  layerNorm: (shape = anyShape()) => [tensor(shape, float()), gain(shape), gain(shape), pick(0, 1e-5)],
  rope(dims = pick(2, 4, 8, 3)) {
    const freqs = pick(undefined, tensor([dims >> 1], float()));
    const x = tensor([...batch(), extent(), extent(), dims + pick(0, 0, 1, 2, -1)], float());
    return [x, dims, flag(), mostly(freqs ? null : 1e4, number()), number(), index(), freqs];
  },
  attention() {
    const [rows, heads, queries, keys, size] = times(5, extent);
    const mask = pick(undefined, "causal", tensor([queries, keys], pick("bool", float())));
    const q = tensor([rows, heads * pick(1, 2), queries, size], float());
    return [q, ...times(2, () => tensor([rows, heads, keys, size], float())), number(), mask];
  },
  quantize: () => [tensor([...batch(), extent(), pick(32, 64, 128)], float()), pick(32, 64), pick(2, 3, 4, 5, 6, 8)],
  dequantize({ parts, grouping } = quantized([...batch(), extent()])) {
    return [...parts, ...grouping];
  },
  quantizedMatmul(rows = extent(), transpose = flag()) {
    const { parts, width, grouping } = quantized([...batch(), rows]);
    return [tensor([...batch(), extent(), transpose ? width : rows], float()), ...parts, transpose, ...grouping];
  },
};

const [first, count] = process.argv.slice(2).map(Number);
const worked = new Set();
for (let seed = first; seed < first + count; seed++) {
  state = Math.imul(seed, 0x2c1b3c6d);
  const name = pick(...Object.keys(CALLS));
  writeSync(1, `${seed} ${name} `);
  const [receiver, ...args] = CALLS[name]();
  writeSync(1, `${JSON.stringify([receiver, ...args])}\n`);
  try {
    for (const result of [receiver[name](...args)].flat()) {
      assert.equal((await result.data()).length, countOf(result.shape));
    }
    worked.add(name);
  } catch (error) {
    if (!(error instanceof InferenceError) || error.code === "INTERNAL") throw error;
  }
}
writeSync(1, `${worked.size} of ${Object.keys(CALLS).length} operations worked\n`);
