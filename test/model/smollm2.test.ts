import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { download, type Message, type Model, Tensor } from "../../lib/index.js";
import { ROOT, SMOLLM } from "../support.js";
import { allLogits, collect, logSoftmax, newFolder, open, share } from "./support.js";

interface Case {
  name: string;
  messages: Message[];
  repetitionPenalty: number;
  promptIds: number[];
  greedy: { ids: number[]; text: string };
  logits: { position: number; ids: number[]; values: number[]; logsumexp: number }[];
}

/** Written by scripts/oracles/smollm2.py. */
const cases: Case[] = JSON.parse(readFileSync(join(ROOT, "test/fixtures/smollm2/expected.json"), "utf8")).cases;
const model = await share(SMOLLM, { device: "cpu", prefixCache: false });

// The float16 KV cache errs by up to 2^-11 in each of 30 layers, which add in quadrature, on logits of up to 30.
const TOLERANCE = 2 ** -11 * Math.sqrt(30) * 30;

test.each(cases.filter((one) => one.repetitionPenalty === 1))("$name: logits match transformers", async (one) => {
  const tokens = await model.tokenize(one.messages);
  expect([...tokens]).toEqual(one.promptIds);
  const rows = await allLogits(model, tokens);
  for (const { position, ids, values, logsumexp } of one.logits) {
    const row = rows[position] as Float32Array;
    const errors = ids.map((id, i) => Math.abs((row[id] as number) - (values[i] as number)));
    const normaliser = (row[0] as number) - (logSoftmax(row)[0] as number);
    expect(Math.max(...errors, Math.abs(normaliser - logsumexp)), `position ${position}`).toBeLessThan(TOLERANCE);
  }
});

test.each(cases)("$name: the greedy reply matches transformers", async ({ messages, repetitionPenalty, greedy }) => {
  const options = { temperature: 0, repetitionPenalty, maxTokens: greedy.ids.length, ignoreEos: true };
  const { tokens, text } = await model.generate(messages, options);
  expect([...tokens]).toEqual(greedy.ids);
  expect(await model.detokenize(tokens)).toBe(greedy.text);
  expect(text).toBe(greedy.text.replace(/<\|im_(start|end)\|>/g, ""));
});

test("a chat remembers, and its reply ends by itself", async () => {
  const chat = model.chat({ maxTokens: 60 });
  chat.messages.push({ role: "user", content: "My cat is called Pepper." });
  chat.messages.push({ role: "assistant", content: "Pepper is a lovely name for a cat." });
  const { reply } = await collect(chat.stream("What is the name of my cat?"));
  expect(reply).toMatchObject({ finishReason: "stop", text: expect.stringContaining("Pepper") });
  expect(reply.text).not.toContain("<|");
});

/** The model as a float checkpoint whose matrices MLX itself has rounded, with 6 bits or more for the output layer. */
async function roundedByMlx(bits: number): Promise<string> {
  const [source, folder] = [await download(SMOLLM), newFolder()];
  for (const file of ["config.json", "tokenizer.json"]) copyFileSync(join(source, file), join(folder, file));
  const stored = Object.entries(await Tensor.load(join(source, "model.safetensors")));
  const rounded = stored.map(([name, tensor]) => {
    if (tensor.shape.length === 1) return [name, tensor];
    const width = name.includes("embed_tokens") ? Math.max(bits, 6) : bits;
    const [codes, scales, biases] = tensor.quantize(64, width);
    return [name, codes.dequantize(scales, biases, 64, width)];
  });
  await Tensor.save(join(folder, "model.safetensors"), Object.fromEntries(rounded));
  return folder;
}

/** What our kernels may add to exact arithmetic, in nats. */
const KERNEL_DIVERGENCE = 0.01;

test("quantize: 4 is small, and no further off than MLX's own rounding", async () => {
  const quantize = 4;
  const tokens = Uint32Array.from(cases.find(({ name }) => name === "long")?.promptIds.slice(0, 64) ?? []);
  const exact = (await allLogits(model, tokens)).map(logSoftmax);
  async function divergenceOf(other: Model): Promise<number> {
    const divergences = (await allLogits(other, tokens))
      .map(logSoftmax)
      .map((row, i) => (exact[i] as number[]).reduce((sum, p, id) => sum + Math.exp(p) * (p - (row[id] as number)), 0));
    return divergences.reduce((a, b) => a + b) / tokens.length;
  }
  const ours = await open(SMOLLM, { quantize, device: "cpu" });
  expect(ours.info.weightBytes / model.info.weightBytes).toBeLessThan((quantize + 1.5) / 16);
  const theirs = await open(await roundedByMlx(quantize), { device: "cpu" });
  expect(await divergenceOf(ours)).toBeLessThan((await divergenceOf(theirs)) + KERNEL_DIVERGENCE);
});
