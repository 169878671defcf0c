import { describe, expect, test } from "vitest";
import { Tensor } from "../../lib/index.js";
import { expectValues, listOf, type Plain, plain, random, range, sum, valuesOf } from "./reference.js";

const [x, row, matrix] = [random(2, 3, 4), random(4), random(4, 5)];
const t = x.tensor;
const each = (f: (value: number, last: number) => number) => plain(x.shape, (i, j, k) => f(x.at(i, j, k), k));
const all = valuesOf(x);
const along = (i: number, k: number) => range(3).map((j) => x.at(i, j, k));
const meanOf = (i: number, j: number, f = (value: number) => value) => sum(4, (k) => f(x.at(i, j, k))) / 4;
const rms = (i: number, j: number, k: number) => x.at(i, j, k) / Math.sqrt(meanOf(i, j, (v) => v * v) + 0.1);
const standard = (i: number, j: number, k: number) =>
  (x.at(i, j, k) - meanOf(i, j)) / Math.sqrt(meanOf(i, j, (v) => (v - meanOf(i, j)) ** 2) + 0.1);

test.each<[string, () => Tensor, Plain]>([
  ["add", () => t.add(row.tensor), each((v, k) => v + row.at(k))],
  ["sub", () => t.sub(row.tensor), each((v, k) => v - row.at(k))],
  ["mul", () => t.mul(row.tensor), each((v, k) => v * row.at(k))],
  ["div", () => t.div(row.tensor), each((v, k) => v / row.at(k))],
  ["arithmetic with numbers", () => t.add(1).mul(3).sub(0.5).div(4), each((v) => ((v + 1) * 3 - 0.5) / 4)],
  ["exp", () => t.exp(), each(Math.exp)],
  ["log", () => t.add(2).log(), each((v) => Math.log(v + 2))],
  ["sqrt", () => t.add(2).sqrt(), each((v) => Math.sqrt(v + 2))],
  [
    "matmul",
    () => t.matmul(matrix.tensor),
    plain([2, 3, 5], (i, j, n) => sum(4, (k) => x.at(i, j, k) * matrix.at(k, n))),
  ],
  ["matmul by a vector", () => t.matmul(row.tensor), plain([2, 3], (i, j) => sum(4, (k) => x.at(i, j, k) * row.at(k)))],
  ["sum", () => t.sum(), plain([], () => all.reduce((a, b) => a + b))],
  ["sum of an axis", () => t.sum(1), plain([2, 4], (i, k) => sum(3, (j) => x.at(i, j, k)))],
  ["mean of two axes", () => t.mean([0, -1], true), plain([1, 3, 1], (_, j) => sum(2, (i) => meanOf(i, j)) / 2)],
  ["max", () => t.max(-2), plain([2, 4], (i, k) => Math.max(...along(i, k)))],
  ["argmax", () => t.argmax(), plain([], () => all.indexOf(Math.max(...all)))],
  ["argmax of an axis", () => t.argmax(1), plain([2, 4], (i, k) => along(i, k).indexOf(Math.max(...along(i, k))))],
  ["softmax", () => t.softmax(), each((v) => Math.exp(v) / all.reduce((s, w) => s + Math.exp(w), 0))],
  [
    "softmax of large values",
    () => t.add(1000).softmax(-1),
    plain(x.shape, (i, j, k) => Math.exp(x.at(i, j, k)) / (4 * meanOf(i, j, Math.exp))),
  ],
  ["reshape", () => t.reshape([-1, 6]), plain([4, 6], (i, j) => all[6 * i + j] as number)],
  ["transpose", () => t.transpose(), plain([4, 3, 2], (k, j, i) => x.at(i, j, k))],
  ["transpose in an order", () => t.transpose([1, -1, 0]), plain([3, 4, 2], (j, k, i) => x.at(i, j, k))],
  ["slice", () => t.slice([1, -2, 0], [2, 99, 4], [1, 1, 3]), plain([1, 2, 2], (_, j, k) => x.at(1, j + 1, 3 * k))],
  ["slice backwards", () => row.tensor.slice([-1], [0], [-1]), plain([3], (k) => row.at(3 - k))],
  [
    "concat",
    () => t.concat([t.mul(2), t.mul(3)], 1),
    plain([2, 9, 4], (i, j, k) => x.at(i, j % 3, k) * Math.ceil((j + 1) / 3)),
  ],
  ["take", () => t.take(Tensor.from([-1, 0], [2], "int32"), 1), plain([2, 2, 4], (i, j, k) => x.at(i, j ? 0 : 2, k))],
  ["take from all", () => t.take(Tensor.from(Uint32Array.of(23, 5))), plain([2], (i) => all[i ? 5 : 23] as number)],
  ["topk", () => t.topk(2, 1).sum(1), plain([2, 4], (i, k) => sum(3, (j) => x.at(i, j, k)) - Math.min(...along(i, k)))],
  ["rmsNorm", () => t.rmsNorm(row.tensor, 0.1), plain(x.shape, (i, j, k) => rms(i, j, k) * row.at(k))],
  ["rmsNorm without a weight", () => t.rmsNorm(null, 0.1), plain(x.shape, rms)],
  [
    "layerNorm",
    () => t.layerNorm(row.tensor, row.tensor.exp(), 0.1),
    plain(x.shape, (i, j, k) => standard(i, j, k) * row.at(k) + Math.exp(row.at(k))),
  ],
  [
    "layerNorm with only a bias",
    () => t.layerNorm(null, row.tensor, 0.1),
    plain(x.shape, (i, j, k) => standard(i, j, k) + row.at(k)),
  ],
])("%s", (_, actual, expected) => expectValues(actual(), expected));

test.each([false, true])("rope (traditional: %s), by a base and by frequencies", async (traditional) => {
  const input = random(2, 3, 6);
  const expected = plain(input.shape, (b, position, k) => {
    if (k >= 4) return input.at(b, position, k);
    const [pair, second, partner] = traditional ? [k >> 1, k % 2, k ^ 1] : [k % 2, k >> 1, k ^ 2];
    const angle = (0.5 * (position + 7)) / 10 ** pair;
    return (
      input.at(b, position, k) * Math.cos(angle) + (second ? 1 : -1) * input.at(b, position, partner) * Math.sin(angle)
    );
  });
  await expectValues(input.tensor.rope(4, traditional, 100, 0.5, 7), expected);
  await expectValues(input.tensor.rope(4, traditional, null, 0.5, 7, Tensor.from([1, 10])), expected);
});

describe("attention with grouped queries", () => {
  const [q, k, v, bias] = [random(1, 4, 3, 8), random(1, 2, 5, 8), random(1, 2, 5, 8), random(3, 5)];
  test.each<[string, "causal" | Tensor | undefined, Plain["at"]]>([
    ["no mask", undefined, () => 0],
    ["a causal mask", "causal", (i, j) => (j <= i + 2 ? 0 : -Infinity)],
    ["an added mask", bias.tensor, bias.at],
    ["a boolean mask", Tensor.from([1, 0, 1, 0, 1], [1, 5], "bool"), (_, j) => (j % 2 ? -Infinity : 0)],
  ])("and %s", async (_, mask, added) => {
    const expected = plain(q.shape, (b, h, i, d) => {
      const weight = (j: number) =>
        Math.exp(0.3 * sum(8, (n) => q.at(b, h, i, n) * k.at(b, h >> 1, j, n)) + added(i, j));
      return sum(5, (j) => weight(j) * v.at(b, h >> 1, j, d)) / sum(5, weight);
    });
    await expectValues(q.tensor.attention(k.tensor, v.tensor, 0.3, mask), expected);
  });
});

test.each([2, 3, 4, 5, 6, 8])("quantize, dequantize and quantizedMatmul at %i bits", async (bits) => {
  const [w, input, back] = [random(3, 64), random(2, 64), random(2, 3)];
  const [codes, scales, biases] = w.tensor.quantize(32, bits);
  expect([codes.dtype, codes.shape, scales.shape, biases.shape]).toEqual(["uint32", [3, 2 * bits], [3, 2], [3, 2]]);

  const [words, scale, bias] = [await listOf(codes), await listOf(scales), await listOf(biases)];
  const bit = (n: number) => ((words[n >> 5] as number) >>> (n % 32)) & 1;
  const unpacked = plain(w.shape, (i, j) => {
    const [flat, group] = [64 * i + j, 2 * i + (j >> 5)];
    return sum(bits, (n) => bit(flat * bits + n) << n) * (scale[group] as number) + (bias[group] as number);
  });
  const errors = valuesOf(plain(w.shape, (i, j) => Math.abs(unpacked.at(i, j) - w.at(i, j))));
  // MLX shifts the grid so that zero lies on it, which can cost a whole step at one end.
  expect(Math.max(...errors)).toBeLessThan(4 / (2 ** bits - 1));

  await expectValues(codes.dequantize(scales, biases, 32, bits), unpacked);
  await expectValues(
    input.tensor.quantizedMatmul(codes, scales, biases, true, 32, bits),
    plain([2, 3], (m, i) => sum(64, (j) => input.at(m, j) * unpacked.at(i, j))),
  );
  await expectValues(
    back.tensor.quantizedMatmul(codes, scales, biases, false, 32, bits),
    plain([2, 64], (m, j) => sum(3, (i) => back.at(m, i) * unpacked.at(i, j))),
  );
});
