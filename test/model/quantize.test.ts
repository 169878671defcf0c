import { expect, test } from "vitest";
import type { Model, Quantize } from "../../lib/index.js";
import { failure } from "../support.js";
import { allLogits, checkpoint, open, referenceOf, relativeError, share } from "./support.js";
import { INT8_INPUTS } from "./tolerances.js";

const folder = checkpoint("llama-f32");
const { tokens } = await referenceOf("llama-f32");
const logitsOf = (model: Model) => allLogits(model, tokens);
const float = await share(folder);
const exact = await logitsOf(float);

// Groups span about 5 deviations, rounding errs by a step over √12, 15 matrices add in quadrature, and attention
// doubles the sum.
const weightError = (bits: number) => (5 / (2 ** bits - 1) / Math.sqrt(12)) * Math.sqrt(15) * 2;

test.each<[Quantize, number, number]>([
  [4, 4, 64],
  [8, 8, 64],
  [{ bits: 5, groupSize: 32 }, 5, 32],
  [{ bits: 6, groupSize: 64, mode: "affine" }, 6, 64],
])("quantize: %j is small and close, with the same weights for any kernels", async (quantize, bits, group) => {
  const ours = await open(folder, { quantize, device: "cpu" });
  const stock = await open(folder, { quantize, device: "cpu", kernels: "mlx" });
  for (const { info } of [ours, stock]) {
    const bitsPerWeight = (32 * info.weightBytes) / float.info.weightBytes;
    expect(bitsPerWeight).toBeGreaterThan(bits);
    // A group has a scale and a bias, and the output layer keeps 6 bits.
    expect(bitsPerWeight).toBeLessThan(bits + 64 / group + 1);
  }
  const stockLogits = await logitsOf(stock);
  expect(relativeError(stockLogits, exact)).toBeLessThan(weightError(bits));
  expect(relativeError(await logitsOf(ours), stockLogits)).toBeLessThan(INT8_INPUTS);
});

test("each further bit costs memory and brings the logits closer", async () => {
  let last = { bytes: 0, error: Infinity };
  for (const bits of [2, 3, 4, 5, 6, 8]) {
    const model = await open(folder, { quantize: { bits } });
    const next = { bytes: model.info.weightBytes, error: relativeError(await logitsOf(model), exact) };
    expect(next.bytes, `${bits} bits`).toBeGreaterThan(last.bytes);
    expect(next.error, `${bits} bits`).toBeLessThan(last.error);
    last = next;
  }
});

test("the weights do not depend on the number of threads", async () => {
  const [one, three] = await Promise.all([1, 3].map((threads) => open(folder, { quantize: 4, threads })));
  expect(await logitsOf(one as Model)).toEqual(await logitsOf(three as Model));
});

test("matrices whose rows are not whole groups stay as they are", async () => {
  const odd = checkpoint("llama-f16");
  expect(await logitsOf(await open(odd, { quantize: 4 }))).toEqual(await logitsOf(await open(odd)));
});

test("a quantized checkpoint takes its own precision as a no-op, and refuses any other", async () => {
  const stored = checkpoint("qwen3-mixed");
  expect(await logitsOf(await open(stored, { quantize: 4 }))).toEqual(await logitsOf(await open(stored)));
  for (const quantize of [8, { bits: 4, groupSize: 32 }] as const) {
    await expect(open(stored, { quantize })).rejects.toMatchObject(failure("INVALID_ARGUMENT", "already quantized"));
  }
});
