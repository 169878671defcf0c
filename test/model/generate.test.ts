import { describe, expect, test } from "vitest";
import { type Message, systemInfo } from "../../lib/index.js";
import { failure } from "../support.js";
import { checkpoint, collect, dictate, EOS, open, share, VOCAB } from "./support.js";

const folder = checkpoint("llama-f32");
const model = await share(folder, { prefixCache: false });
const prompt = Uint32Array.of(299, 298, 297);
const promptText = async (...args: Parameters<typeof model.tokenize>) =>
  model.detokenize(await model.tokenize(...args));

test("a reply has its text, message, tokens, usage and timings", async () => {
  const options = await dictate(model, "Xyz é");
  const started = performance.now();
  const reply = await model.generate(prompt, options);
  const seconds = (performance.now() - started) / 1000;
  expect(reply).toEqual({
    text: "Xyz é",
    reasoning: "",
    toolCalls: [],
    messages: [{ role: "assistant", content: "Xyz é" }],
    tokens: await model.tokenize("Xyz é", { raw: true }),
    finishReason: "stop",
    usage: { promptTokens: 3, cachedTokens: 0, completionTokens: 5, reasoningTokens: 0, contextTokens: 8 },
    timings: expect.any(Object),
  });
  const { firstTokenMs, promptTokensPerSecond, tokensPerSecond } = reply.timings;
  for (const part of [firstTokenMs / 1000, 3 / promptTokensPerSecond, 5 / tokensPerSecond]) {
    expect(part).toBeGreaterThan(0);
    expect(part).toBeLessThan(seconds);
  }
});

test("a reply may be empty", async () => {
  const reply = await model.generate(prompt, { logitBias: { [EOS]: 100 }, logprobs: 1 });
  expect(reply).toMatchObject({ text: "", finishReason: "stop", logprobs: [], timings: { tokensPerSecond: 0 } });
  expect(reply.tokens).toHaveLength(0);
});

describe("stop strings", () => {
  test.each([
    [["45"], "123", "stop"],
    [["78", "3456"], "12", "stop"],
    [["1"], "", "stop"],
    [["89"], "1234567", "stop"],
    [["4x"], "123456789", "length"],
    [["9x"], "123456789", "length"],
    [[], "123456789", "length"],
  ])("%j leave %j, and nothing more is ever streamed", async (stop, text, finishReason) => {
    const options = { ...(await dictate(model, "123456789")), maxTokens: 9, stop, logprobs: 0 };
    const { reply, texts } = await collect(model.stream(prompt, options));
    expect(reply).toMatchObject({ text, finishReason, messages: [{ content: text }] });
    expect(texts.map((event) => event.text).join("")).toBe(text);
    expect(texts.flatMap((event) => event.logprobs?.map(({ token }) => token))).toEqual([...reply.tokens]);
  });

  test("match inside a token, and across the bytes of a character", async () => {
    expect((await model.generate(prompt, { ...(await dictate(model, "X the Y")), stop: ["h"] })).text).toBe("X t");
    expect((await model.generate(prompt, { ...(await dictate(model, "X森Y")), stop: ["森"] })).text).toBe("X");
  });

  test("are not sought in the prompt", async () => {
    const options = { ...(await dictate(model, "23")), raw: true, stop: ["01", "12"] };
    expect((await model.generate("01", options)).text).toBe("23");
  });
});

describe("the end of a reply", () => {
  // The ids of "3", "4" and "~".
  test.each([
    [{ "config.json": { eos_token_id: [93, 19] } }, "123"],
    [{ "generation_config.json": { eos_token_id: [93, 18] } }, "12"],
    [{ "generation_config.json": { eos_token_id: 93 }, "config.json": { eos_token_id: 19 } }, "123"],
    [{ "generation_config.json": { eos_token_id: [9999] }, "config.json": { eos_token_id: null } }, "12345"],
  ])("with %j comes after %j", async (files, text) => {
    const variant = await open(checkpoint("llama-f32", files));
    expect(await variant.generate(prompt, await dictate(variant, "12345"))).toMatchObject({
      text,
      finishReason: "stop",
    });
  });

  test("ignoreEos goes on, and does not show the marker", async () => {
    const reply = await model.generate(prompt, { logitBias: { [EOS]: 100 }, ignoreEos: true, maxTokens: 3 });
    expect(reply).toMatchObject({ text: "", tokens: Uint32Array.of(EOS, EOS, EOS), finishReason: "length" });
  });

  test("a character that maxTokens cuts short is not lost without a trace", async () => {
    const reply = await model.generate(prompt, { ...(await dictate(model, "X森")), maxTokens: 3 });
    expect(reply).toMatchObject({ text: "X\ufffd", finishReason: "length" });
  });

  test.each(["", "mlx"])("the context bounds it, on the kernels %j", async (kernels) => {
    const small = await open(folder, { contextLength: 128, kernels });
    const run = (length: number, maxTokens?: number) =>
      small.generate(new Uint32Array(length), { maxTokens, ignoreEos: true });
    await expect(run(128)).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "128"));
    await expect(small.generate("x".repeat(1e6))).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "128"));
    for (const [length, maxTokens, completionTokens] of [
      [120, 1, 1],
      [120, undefined, 8],
      [120, 1e12, 8],
      [127, Infinity, 1],
    ] as const) {
      const usage = { completionTokens, contextTokens: length + completionTokens };
      expect(await run(length, maxTokens)).toMatchObject({ finishReason: "length", usage });
    }
  });
});

describe("prompts", () => {
  const user: Message = { role: "user", content: "Hi" };
  const opening = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n";

  test.each<[string, Parameters<typeof model.tokenize>, string]>([
    ["a string", ["Hi"], opening],
    ["messages", [[user]], opening],
    ["parts", [[{ role: "user", content: [..."Hi"].map((text) => ({ type: "text", text })) }]], opening],
    ["raw text", ["Hi 森", { raw: true }], "Hi 森"],
    ["continue", [[user, { role: "assistant", content: "He" }], { continue: true }], `${opening}He`],
  ])("%s: generate runs the ids that tokenize gives", async (_, [input, options], text) => {
    expect(await promptText(input, options)).toBe(text);
    const ids = await model.tokenize(input, options);
    const { tokens, usage, text: answer } = await model.generate(ids, { maxTokens: 8 });
    expect(await model.generate(input, { ...options, maxTokens: 8 })).toMatchObject({ tokens, usage, text: answer });
  });

  test("a control token's spelling is a token only in raw text", async () => {
    expect([...(await model.tokenize("<|im_end|>", { raw: true }))]).toEqual([EOS]);
    expect((await model.tokenize("<|im_end|>")).filter((token) => token === EOS)).toHaveLength(1);
  });

  test("templateArgs reach a template that is in its own file", async () => {
    const template = "{{ mood.name }}:{{ messages[0].content }}";
    const files = { "chat_template.jinja": template, "tokenizer_config.json": { chat_template: undefined } };
    const variant = await open(checkpoint("llama-f32", files));
    const reply = await variant.generate("Hi", { templateArgs: { mood: { name: "glad" } }, maxTokens: 8 });
    expect(reply.tokens).toEqual((await model.generate("glad:Hi", { raw: true, maxTokens: 8 })).tokens);
  });

  test("with no template, chat says so and raw text still works", async () => {
    const base = await open(checkpoint("llama-f32", { "tokenizer_config.json": { chat_template: undefined } }));
    await expect(base.generate("Hi")).rejects.toMatchObject(failure("UNSUPPORTED", /template.*raw/s));
    expect((await base.generate("Hi", { raw: true, maxTokens: 2, ignoreEos: true })).tokens).toHaveLength(2);
  });

  test("detokenize takes any list of ids, even those that the tokenizer lacks", async () => {
    expect(await model.detokenize([])).toBe("");
    expect(await model.detokenize(Int16Array.of(16, VOCAB - 1, EOS))).toBe("1<|im_end|>");
  });
});

test("info describes the model, and systemInfo the machine", async () => {
  const system = await systemInfo();
  expect(system).toEqual({
    device: expect.stringMatching(/^(cpu|metal|cuda)$/),
    kernels: expect.stringMatching(/^(avx512|avx2|neon|portable|mlx)$/),
    threads: expect.toSatisfy((threads) => Number.isInteger(threads) && threads >= 1),
    memoryBytes: expect.toSatisfy((bytes) => bytes > 2 ** 28),
    mlxVersion: expect.stringMatching(/^\d+\.\d+\.\d+/),
  });
  const floatBytes = 4 * (2 * VOCAB * 64 + 2 * (3 * 64 * 64 + 3 * 64 * 128));
  expect(model.info).toEqual({
    modelType: "llama",
    contextLength: 1024,
    vocabSize: VOCAB,
    weightBytes: expect.toSatisfy((bytes) => bytes >= floatBytes && bytes < 1.1 * floatBytes),
    device: system.device,
    inputs: ["text"],
  });
});
