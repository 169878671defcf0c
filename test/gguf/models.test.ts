import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { estimate } from "../../lib/index.js";
import { allLogits, EOS, KERNELS, open, referenceOf, relativeError } from "../model/support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "../model/tolerances.js";
import { MODELS } from "./support.js";

const QUANTIZED = ["blocks", "gpt-oss"];
const CASES = readdirSync(MODELS).flatMap((name) =>
  (QUANTIZED.includes(name) ? KERNELS : [""]).map((kernels) => [name, kernels] as const),
);
const SMALL = { device: "cpu", threads: 1 } as const;

test.each(CASES)("%s matches transformers, with the kernels %j", async (name, kernels) => {
  const { tokens, positions, logits, greedy } = await referenceOf(`../gguf/models/${name}`);
  const model = await open(join(MODELS, name), { ...SMALL, kernels });
  const rows = await allLogits(model, tokens);
  const kept = positions.map((position) => rows[position] as Float32Array);
  expect(relativeError(kept, logits)).toBeLessThan(QUANTIZED.includes(name) ? INT8_INPUTS : FLOAT16_CACHE);
  const exact = { temperature: 0, repetitionPenalty: 1, ignoreEos: true };
  expect([...(await model.generate(tokens, { ...exact, maxTokens: greedy.length })).tokens]).toEqual(greedy);
});

test("blocks stay quantized, as estimate foresees", async () => {
  const source = join(MODELS, "blocks/blocks.gguf");
  const { weightBytes } = (await open(source, SMALL)).info;
  expect(weightBytes).toBeLessThan(250e3); // 454 kB in 16 bits.
  expect(await estimate(source, SMALL)).toMatchObject({ weightBytes, downloadBytes: 0, fits: true });
});

test("a float file can be quantized while it loads", async () => {
  const source = join(MODELS, "granite");
  const { tokens, positions, logits } = await referenceOf("../gguf/models/granite");
  const model = await open(source, { ...SMALL, quantize: { bits: 8, groupSize: 32 } });
  const rows = await allLogits(model, tokens);
  const kept = positions.map((position) => rows[position] as Float32Array);
  expect(relativeError(kept, logits)).toBeLessThan(INT8_INPUTS);
  expect(model.info.weightBytes).toBeLessThan((await estimate(source, SMALL)).weightBytes);
});

test("the template, the end of a turn and the sampling come from the file", async () => {
  const model = await open(join(MODELS, "qwen2"), SMALL);
  const raw = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n";
  expect(await model.tokenize("Hi")).toEqual(await model.tokenize(raw, { raw: true }));
  expect(await model.generate("Hi", { logitBias: { [EOS]: 100 } })).toMatchObject({ text: "", finishReason: "stop" });

  const draw = async (options: object) =>
    (await model.generate("Hi", { seed: 1, maxTokens: 60, ignoreEos: true, ...options })).tokens;
  const stated = { temperature: 0.7, topK: 20, topP: 0.8, repetitionPenalty: 1.05 };
  expect(await draw({})).toEqual(await draw(stated));
  for (const other of [{ temperature: 1 }, { topK: 0 }, { topP: 1 }, { repetitionPenalty: 1 }]) {
    expect(await draw(other)).not.toEqual(await draw(stated));
  }
});
