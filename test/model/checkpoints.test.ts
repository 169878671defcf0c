import { describe, expect, test } from "vitest";
import { allLogits, CHECKPOINTS, checkpoint, configOf, KERNELS, open, referenceOf, relativeError } from "./support.js";

// The references compute in float32. The KV cache is float16, which moves each key and value by up to 2^-11 of itself.
// Attention's scores deviate by up to 4 and multiply that, in each of two layers.
const FLOAT16_CACHE = 2 ** -11 * 4 * 2;

// Our quantized products round their inputs to steps of 1/127 of a group's largest, which is about 3 deviations, and
// rounding errs by a step over √12. Up to nine products in a row add in quadrature, and attention triples the sum.
const INT8_INPUTS = (3 / 127 / Math.sqrt(12)) * Math.sqrt(9) * 3;

describe.each(KERNELS)("with the kernels %j", (kernels) => {
  test.each(CHECKPOINTS)("%s matches its reference", async (name) => {
    const { tokens, positions, logits, greedy } = await referenceOf(name);
    const model = await open(checkpoint(name), { kernels, device: "cpu" });
    const tolerance = configOf(name).quantization && kernels !== "mlx" ? INT8_INPUTS : FLOAT16_CACHE;

    for (const chunk of [tokens.length, 1]) {
      const rows = await allLogits(model, tokens, chunk);
      const kept = positions.map((position) => rows[position] as Float32Array);
      expect(relativeError(kept, logits), `${chunk} at a time`).toBeLessThan(tolerance);
    }
    const reply = await model.generate(tokens, { maxTokens: greedy.length, ignoreEos: true });
    expect([...reply.tokens]).toEqual(greedy);
  });
});
