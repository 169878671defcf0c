import { expect, test } from "vitest";
import { allLogits, CHECKPOINTS, checkpoint, configOf, open, referenceOf, relativeError } from "./support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "./tolerances.js";

// test/cpp/model_test.cpp goes further, on every backend.
test.each(CHECKPOINTS)("%s matches its reference", async (name) => {
  const { tokens, positions, logits, greedy } = await referenceOf(name);
  const contextLength = tokens.length + greedy.length;
  const model = await open(checkpoint(name), { device: "cpu", threads: 1, contextLength });
  const { quantization, quantization_config } = configOf(name);

  const rows = await allLogits(model, tokens);
  const kept = positions.map((position) => rows[position] as Float32Array);
  expect(relativeError(kept, logits)).toBeLessThan(quantization || quantization_config ? INT8_INPUTS : FLOAT16_CACHE);
  const reply = await model.generate(tokens, { maxTokens: greedy.length, ignoreEos: true });
  expect([...reply.tokens]).toEqual(greedy);
});

test("a longrope model has its original context, unless a longer one is asked for", async () => {
  const { original_max_position_embeddings } = configOf("phi3-longrope-long");
  const model = await open(checkpoint("phi3-longrope-long"), { threads: 1 });
  expect(model.info.contextLength).toBe(original_max_position_embeddings);
});
