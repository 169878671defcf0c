import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { convert, type GenerateOptions, loadModel, Tensor } from "../../lib/index.js";
import { begin, checkpoint, collect, drain, KERNELS, newFolder, open, share } from "../model/support.js";
import { copyOf, idsOf } from "./support.js";

/** Written by scripts/oracles/diffusion.py. */
const folder = copyOf("diffusion");
const CASES: (GenerateOptions & { tokens: number[]; steps: number })[] = JSON.parse(
  readFileSync(join(folder, "expected.json"), "utf8"),
);
const prompt = (await (await Tensor.load(join(folder, "expected.safetensors"))).prompt?.data()) as Uint32Array;
const model = await share(folder, { threads: 1 });
const THREE_BLOCKS = { maxTokens: 24, ignoreEos: true } as const;

test.each(KERNELS)(
  "whole greedy replies are transformers', alone and together, with the kernels %j",
  async (kernels) => {
    const own = await open(folder, { kernels, threads: 1 });
    const run = async ({ seed, diffusion }: GenerateOptions) => [
      ...(await own.generate(prompt, { ...THREE_BLOCKS, temperature: 0, seed, diffusion })).tokens,
    ];
    for (const each of CASES) expect(await run(each)).toEqual(each.tokens);
    expect(await Promise.all(CASES.map(run))).toEqual(CASES.map(({ tokens }) => tokens));
  },
);

test("a seed repeats a sampled reply, and another seed or temperature does not", async () => {
  const run = async (options: GenerateOptions) => (await model.generate("Hi", { ...THREE_BLOCKS, ...options })).tokens;
  const first = await run({ seed: 1 });
  expect(await run({ seed: 1, temperature: 1, topP: 1, presencePenalty: 0, tools: {} })).toEqual(first);
  expect(await run({ seed: 2 })).not.toEqual(first);
  expect(await run({ seed: 1, temperature: 5 })).not.toEqual(first);
});

test("a reply ends within a block: at maxTokens, at a stop token and at the end of the context", async () => {
  const { seed, tokens } = CASES[0] as (typeof CASES)[0];
  const options = { temperature: 0, seed };
  const cut = await model.generate(prompt, { ...options, maxTokens: 11, ignoreEos: true });
  expect([[...cut.tokens], cut.finishReason]).toEqual([tokens.slice(0, 11), "length"]);

  const stop = tokens[10] as number;
  const stopping = await open(copyOf("diffusion", { "generation_config.json": { eos_token_id: stop } }));
  const stopped = await stopping.generate(prompt, options);
  expect([[...stopped.tokens], stopped.finishReason]).toEqual([tokens.slice(0, tokens.indexOf(stop)), "stop"]);

  const short = await open(folder, { contextLength: prompt.length + 5 });
  expect([...(await short.generate(prompt, { ...options, ignoreEos: true })).tokens]).toEqual(tokens.slice(0, 5));
});

test("blocks are streamed as they settle, other calls get their turns, and an abort ends it", async () => {
  const slow = { ignoreEos: true, diffusion: { steps: 200, entropyBound: 0 }, temperature: 5 };
  const abort = new AbortController();
  const reader = await begin(model.stream("Hi", { ...slow, signal: abort.signal }));
  expect(model.stats().activeRequests).toBe(1);
  const { reply, texts } = await collect(model.stream(idsOf(300), { ...THREE_BLOCKS, diffusion: { steps: 2 } }));
  expect(texts.map(({ text }) => text).join("")).toBe(reply.text);
  expect(model.stats().activeRequests).toBe(1);
  abort.abort();
  await expect(drain(reader)).rejects.toMatchObject({ name: "AbortError" });
  expect((await model.generate("Hi", THREE_BLOCKS)).tokens).toHaveLength(24);
});

test("the time of a block counts as decoding", async () => {
  const diffusion = { steps: 500, entropyBound: 0 };
  const { timings } = await model.generate("Time", { maxTokens: 8, ignoreEos: true, seed: 1, diffusion });
  expect(8 / timings.tokensPerSecond).toBeGreaterThan(0.005);
  expect(timings.promptTokensPerSecond).toBeGreaterThan(0);
});

test("the next turn starts from the last one's cache", async () => {
  const first = await model.generate(idsOf(200, 3), { ...THREE_BLOCKS, seed: 3 });
  const next = Uint32Array.from([...idsOf(200, 3), ...first.tokens, 9]);
  const cached = await model.generate(next, { ...THREE_BLOCKS, seed: 4 });
  expect(cached.usage.cachedTokens).toBe(216);
  const fresh = await open(folder, { prefixCache: false });
  expect(cached.tokens).toEqual((await fresh.generate(next, { ...THREE_BLOCKS, seed: 4 })).tokens);
});

test("convert writes what quantize loads", async () => {
  const quantize = { bits: 8, groupSize: 32 };
  const destination = join(newFolder(), "out");
  await convert(folder, destination, { quantize });
  const converted = await open(destination);
  const [first, second] = await Promise.all(
    [converted, await open(folder, { quantize })].map((each) => each.generate("Hi", { ...THREE_BLOCKS, seed: 1 })),
  );
  expect(first?.tokens).toEqual(second?.tokens);
});

describe("what cannot apply is refused", () => {
  const unsupported = (part: string) => ({ code: "UNSUPPORTED", message: expect.stringContaining(part) });

  test.each<GenerateOptions>([
    { topK: 3 },
    { repetitionPenalty: 1.1 },
    { logitBias: { 1: 1 } },
    { logprobs: 0 },
    { schema: { type: "string" } },
    { choices: ["a"] },
    { tools: { a: { parameters: { type: "object" } } } },
    { beams: { width: 2 } },
    { banned: ["a"] },
    { checkpoint: join(newFolder(), "log") },
    { reasoning: { maxTokens: 3 } },
  ])("%j", (options) =>
    expect(model.generate("Hi", options)).rejects.toMatchObject(unsupported(Object.keys(options)[0] as string)),
  );

  test("sessions, likelihoods, adapters and drafts", async () => {
    expect(() => model.session()).toThrow("writes whole blocks");
    await expect(model.score("Hi", ["a"])).rejects.toMatchObject(unsupported("likelihood"));
    await expect(model.perplexity("Hi there")).rejects.toMatchObject(unsupported("likelihood"));
    await expect(model.loadAdapter(folder)).rejects.toMatchObject(unsupported("An adapter"));
    await expect(loadModel(folder, { draft: "ngram" })).rejects.toMatchObject(unsupported("Leave out draft"));
  });

  test("its own options, if they clash or the model is another", async () => {
    const diffusion = { confidence: 0.9, entropyBound: 1 };
    await expect(model.generate("Hi", { diffusion })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
    const other = await open(checkpoint("llama-f32"));
    await expect(other.generate("Hi", { diffusion: {} })).rejects.toMatchObject(unsupported("llama is none"));
    const damaged = copyOf("diffusion", { "generation_config.json": { t_max: "hot" } });
    await expect(loadModel(damaged)).rejects.toMatchObject({ code: "INVALID_MODEL" });
  });
});
