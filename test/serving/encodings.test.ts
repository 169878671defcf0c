import { describe, expect, test } from "vitest";
import { estimate, type KvCacheOptions, Tensor } from "../../lib/index.js";
import { runScript } from "../model/child.js";
import {
  allLogits,
  checkpoint,
  editWeights,
  lastLogits,
  load,
  open,
  referenceOf,
  relativeError,
} from "../model/support.js";
import { FLOAT16_CACHE } from "../model/tolerances.js";
import { failure } from "../support.js";
import { ask, essence, idsOf, joined, qwen, TOKEN_BYTES } from "./support.js";

// Rounding errs by a step over √12, and a group's range is about 4.5 deviations. Attention's scores deviate by up to 4
// and multiply the keys' error, in each of two layers that add in quadrature. The best 3-bit code for a normal
// distribution errs by 0.186 deviations.
const affine = (bits: number) => (4.5 / (2 ** bits - 1) / Math.sqrt(12)) * 4 * Math.SQRT2;
const TOLERANCES = { f32: 1e-4, f16: FLOAT16_CACHE, int8: affine(8), int4: affine(4), turbo: 0.186 * 2 + affine(8) };
const ENCODINGS = Object.keys(TOLERANCES) as (keyof typeof TOLERANCES)[];

describe.each(ENCODINGS)("the encoding %s", (encoding) => {
  test.each([
    ["qwen3-bf16", ""],
    ["qwen3-sliding", ""],
    ["qwen3-sliding", "mlx"],
  ])("keeps %s near its reference, on the kernels %j", async (name, kernels) => {
    const { tokens, positions, logits } = await referenceOf(name);
    const model = await open(qwen(name), { device: "cpu", kernels, kvCache: { encoding } });
    const rows = await allLogits(model, tokens, 70);
    const kept = positions.map((position) => rows[position] as Float32Array);
    expect(relativeError(kept, logits)).toBeLessThan(TOLERANCES[encoding]);
  });

  test("gives the same bits in both layouts, cached or cold, alone or in a batch", async () => {
    const prompts = [100, 128, 250].map((length) => joined(idsOf(1, length), [299, 3]));
    const cold = await open(qwen(), { device: "cpu", kvCache: { encoding }, prefixCache: false, maxConcurrency: 1 });
    const expected = (await Promise.all(prompts.map((prompt) => ask(cold, prompt)))).map(essence);
    for (const layout of ["paged", "contiguous"] as const) {
      const model = await open(qwen(), { device: "cpu", kvCache: { encoding, layout } });
      await ask(model, idsOf(1, 260));
      const replies = await Promise.all(prompts.map((prompt) => ask(model, prompt)));
      expect(replies.map(({ usage }) => usage.cachedTokens)).toEqual([100, 128, 250]);
      expect(replies.map(essence)).toEqual(expected);
    }
  });

  test("takes the memory that estimate says", async () => {
    const options = { device: "cpu", kvCache: { encoding }, prefixCache: false } as const;
    const { kvBytesPerToken } = await estimate(qwen(), options);
    const bits = { f32: 32, f16: 16, int8: 8, int4: 4, turbo: 5.5 }[encoding];
    // A group of 32 values has at most two float32 numbers beside them.
    expect((kvBytesPerToken / TOKEN_BYTES) * 16).toBeGreaterThanOrEqual(bits);
    expect((kvBytesPerToken / TOKEN_BYTES) * 16).toBeLessThanOrEqual(bits + 2);
    const model = await open(qwen(), options);
    const session = model.session();
    await session.forward(idsOf(1, 512));
    const before = model.stats().memoryBytes;
    await session.forward(idsOf(2, 1024));
    expect((model.stats().memoryBytes - before) / 1024 / kvBytesPerToken).toBeCloseTo(1, 1);
  });
});

test.each(["int8", "int4", "turbo"] as const)("%s is refused for heads of 24 values", (encoding) =>
  expect(load(checkpoint("llama-f16"), { kvCache: { encoding } })).rejects.toMatchObject(failure("UNSUPPORTED", "32")),
);

test("kv_config.json sets each layer's width, unless an encoding is given", async () => {
  const withWidths = (...widths: number[]) =>
    qwen(undefined, {
      "kv_config.json": JSON.stringify(widths.map((bits, layer_idx) => ({ layer_idx, bits, group_size: 32 }))),
    });
  const measure = async (folder: string, kvCache: KvCacheOptions = {}) => ({
    bytes: (await estimate(folder, { device: "cpu", kvCache })).kvBytesPerToken,
    logits: await lastLogits((await open(folder, { device: "cpu", kvCache })).session(), idsOf(1, 50)),
  });
  const [int8, int4] = [await measure(qwen(), { encoding: "int8" }), await measure(qwen(), { encoding: "int4" })];
  expect(await measure(withWidths(4, 4))).toEqual(int4);
  expect(await measure(withWidths(4, 4), { encoding: "int8" })).toEqual(int8);
  expect((await measure(withWidths(8, 4))).bytes).toBe((int8.bytes + int4.bytes) / 2);
  await expect(load(qwen(undefined, { "kv_config.json": "[{" }))).rejects.toMatchObject(
    failure("INVALID_MODEL", "kv_config.json"),
  );
});

test.each(["", "mlx"])("values beyond float16's range are computed again in float32, on %j", async (kernels) => {
  const scaled = (weights: Record<string, Tensor>, part: string, factor: number) => {
    const name = `model.layers.0.self_attn.${part}.weight`;
    return { [name]: (weights[name] as Tensor).mul(factor) };
  };
  const folder = await editWeights(checkpoint("llama-f32"), (weights) => ({
    ...weights,
    ...scaled(weights, "v_proj", 2 ** 20),
    ...scaled(weights, "o_proj", 2 ** -20),
  }));
  const { tokens, greedy, logits } = await referenceOf("llama-f32");
  const model = await open(folder, { kernels, kvCache: { encoding: "f16" } });
  for (const _ of [1, 2]) {
    expect([...(await model.generate(tokens, { maxTokens: greedy.length, ignoreEos: true })).tokens]).toEqual(greedy);
  }
  expect(relativeError([await lastLogits(model.session(), tokens)], logits.slice(-1))).toBeLessThan(TOLERANCES.f32);
});

test("MLX_INFERENCE_DEBUG=layers names the first layer that is not finite", async () => {
  const name = "model.layers.1.mlp.up_proj.weight";
  const folder = await editWeights(checkpoint("llama-f32"), (weights) => ({
    ...weights,
    [name]: (weights[name] as Tensor).mul(Tensor.from([NaN])),
  }));
  const body = `await (await loadModel(folder)).generate("Hi").catch((error) => console.log(error.code, error.message));`;
  const { stdout, stderr } = await runScript(body, { folder }, { MLX_INFERENCE_DEBUG: "layers" });
  expect(stdout).toMatch(/^NON_FINITE/);
  expect(stderr).toMatch(/layer 0/i);
  expect(stdout + stderr).toMatch(/first[^\n]*layer 1|layer 1[^\n]*first/i);
});
