import { describe, expect, test } from "vitest";
import { Tensor } from "../../lib/index.js";
import { failure } from "../support.js";
import { checkpoint, editWeights, lastLogits, open } from "./support.js";

const nonFinite = failure("NON_FINITE", /NaN/);
const short = { maxTokens: 8, ignoreEos: true };

function poisoned(model: string, name: string, index: number, value: number): Promise<string> {
  return editWeights(checkpoint(model), async (weights) => {
    const tensor = weights[name] as Tensor;
    const values = (await tensor.data()).fill(value, index, index + 1);
    return { ...weights, [name]: Tensor.from(values, tensor.shape, tensor.dtype) };
  });
}

describe.each([
  { kernels: "", quantize: undefined },
  { kernels: "", quantize: 4 },
  { kernels: "portable", quantize: 8 },
  { kernels: "mlx", quantize: undefined },
  { kernels: "mlx", quantize: 4 },
] as const)("with %j", (options) => {
  test.each([
    ["model.layers.0.self_attn.q_proj.weight", NaN],
    ["model.layers.0.self_attn.k_proj.weight", NaN],
    ["model.layers.1.mlp.gate_proj.weight", NaN],
    ["model.layers.0.mlp.down_proj.weight", Infinity],
    ["model.norm.weight", NaN],
    ["lm_head.weight", NaN],
  ])("%s holding one %d is NON_FINITE", async (name, value) => {
    const model = await open(await poisoned("llama-f32", name, 37, value), options);
    await expect(model.generate("Hi", short)).rejects.toMatchObject(nonFinite);
    await expect(model.generate("Hi", { temperature: 1, topP: 0.5, logprobs: 3 })).rejects.toMatchObject(nonFinite);
    await expect(model.session().forward([1, 2])).rejects.toMatchObject(nonFinite);
  });

  test("one bad token fails only the calls that hold it", async () => {
    const BAD = 298;
    const model = await open(await poisoned("llama-f32", "model.embed_tokens.weight", BAD * 64 + 5, NaN), options);
    const healthy = () => model.generate(Uint32Array.of(1, 2, 3), { ...short, logitBias: { [BAD]: -Infinity } });
    const { tokens } = await healthy();
    const outcomes = await Promise.allSettled([
      healthy(),
      model.generate(Uint32Array.of(1, BAD, 3), short),
      model.generate(Uint32Array.of(1, 2, 3), { ...short, logitBias: { [BAD]: 100 } }),
      healthy(),
    ]);
    const [good, bad] = [{ value: { tokens } }, { reason: nonFinite }];
    expect(outcomes).toMatchObject([good, bad, bad, good]);
    expect(await healthy()).toMatchObject({ tokens });

    const [session, cold] = [model.session(), model.session()];
    for (const one of [session, cold]) await one.forward([1, 2]);
    await expect(session.forward([3, 4, BAD, 5])).rejects.toMatchObject(nonFinite);
    expect(await lastLogits(session, [3])).toEqual(await lastLogits(cold, [3]));
  });
});

test.each(["", "mlx"])("a stored scale that is NaN is NON_FINITE, on the kernels %j", async (kernels) => {
  const model = await open(await poisoned("llama-q4", "model.layers.0.mlp.up_proj.scales", 3, NaN), { kernels });
  await expect(model.generate("Hi", short)).rejects.toMatchObject(nonFinite);
});
