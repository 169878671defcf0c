import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { type GenerateOptions, Tensor } from "../../lib/index.js";
import { checkpoint, collect, editWeights, newFolder, open, share, VOCAB } from "../model/support.js";
import { failure, ROOT } from "../support.js";

const model = await share(checkpoint("llama-f32"), { device: "cpu" });
const schema = z.strictObject({ direction: z.enum(["north", "south"]), distance: z.int().min(0).max(999) });

test("fill changes no token, and only constrained replies report it", async () => {
  const options = { schema, temperature: 1, seed: 2, logprobs: 1 };
  const [filled, stepped] = [
    await model.generate("Hi", options),
    await model.generate("Hi", { ...options, fill: false }),
  ];
  expect([filled.object, filled.logprobs]).toEqual([schema.parse(JSON.parse(stepped.text)), stepped.logprobs]);
  expect(filled.usage.filledTokens).toBeGreaterThan(0);
  expect(stepped.usage.filledTokens).toBe(0);
  expect((await model.generate("Hi", { maxTokens: 1 })).usage).not.toHaveProperty("filledTokens");
});

test("an answer is whole at its last token, and has no object if it is cut short", async () => {
  const { length } = (await model.generate("Hi", { schema })).tokens;
  expect(await model.generate("Hi", { schema, maxTokens: length })).toMatchObject({ finishReason: "stop", object: {} });
  for (const cut of [{ maxTokens: length - 1 }, { stop: [","] }]) {
    expect(await model.generate("Hi", { schema, ...cut })).not.toHaveProperty("object");
  }
});

test("an answer that fails validation is INVALID_OUTPUT, and stays out of a chat", async () => {
  const chat = model.chat({ schema: schema.refine(() => false, "Too far") });
  await expect(collect(chat.stream("Hi"))).rejects.toMatchObject(failure("INVALID_OUTPUT", "Too far"));
  expect(chat.messages).toEqual([]);
  expect(schema.safeParse((await chat.send("Hi", { schema })).object).success).toBe(true);
});

test("raw text, token ids and a continued message take constraints", async () => {
  const choices = ["<think>no</think>"];
  const calls = [
    model.generate("Hi", { raw: true, choices }),
    model.generate(Uint32Array.of(7), { choices }),
    model.generate([{ role: "assistant", content: "So" }], { continue: true, choices }),
  ];
  expect(await Promise.all(calls)).toMatchObject(Array(3).fill({ text: choices[0], finishReason: "stop" }));
});

test("with SentencePiece, an answer keeps the space that it starts with", async () => {
  const files = { "config.json": { vocab_size: 2 * VOCAB }, "tokenizer_config.json": { eos_token: "</s>" } };
  const folder = await editWeights(checkpoint("llama-f32", files), (weights) => {
    const doubled = Tensor.from(Array(2 * VOCAB * 64).fill(0.1), [2 * VOCAB, 64]);
    return { ...weights, "model.embed_tokens.weight": doubled, "lm_head.weight": doubled };
  });
  cpSync(join(ROOT, "test/fixtures/text/prepend/tokenizer.json"), join(folder, "tokenizer.json"));
  const own = await open(folder);
  const { text, tokens } = await own.generate("Hi", { choices: [" a"] });
  expect([text, await own.detokenize(tokens)]).toEqual([" a", "a"]);
});

test.each<GenerateOptions>([
  { schema },
  { regex: /[a-z]{5,30}/, banned: ["he", [68]] },
  { xtc: { probability: 0.5, threshold: 0.01 }, curve: "hlg", maxTokens: 20 },
])("a checkpoint goes on as if unbroken, and knows each of its options (%#)", async (given) => {
  const options = { ...given, temperature: 1, seed: 5 };
  const { text, tokens, finishReason, object } = await model.generate("Hi", options);
  const path = join(newFolder(), "progress");
  await model.generate("Hi", { ...options, checkpoint: path, maxTokens: 3 });
  for (const limit of [{}, {}, ...(object ? [{ maxTokens: tokens.length }] : [])]) {
    const reply = await model.generate("Hi", { ...options, checkpoint: path, ...limit });
    expect([reply.text, reply.tokens, reply.finishReason, reply.object]).toEqual([text, tokens, finishReason, object]);
  }
  for (const name of Object.keys(given).filter((key) => key !== "maxTokens")) {
    await expect(model.generate("Hi", { ...options, checkpoint: path, [name]: undefined })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "another prompt, options"),
    );
  }
});
