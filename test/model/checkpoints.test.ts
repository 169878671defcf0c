import { describe, expect, test } from "vitest";
import { allLogits, CHECKPOINTS, checkpoint, configOf, KERNELS, open, referenceOf, relativeError } from "./support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "./tolerances.js";

describe.each(KERNELS)("with the kernels %j", (kernels) => {
  test.each(CHECKPOINTS)("%s matches its reference", async (name) => {
    const { tokens, positions, logits, greedy } = await referenceOf(name);
    const model = await open(checkpoint(name), { kernels, device: "cpu", prefixCache: false });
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
