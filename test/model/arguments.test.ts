import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { loadModel, type Message } from "../../lib/index.js";
import { failure } from "../support.js";
import { checkpoint, collect, lastLogits, open, share, VOCAB } from "./support.js";

const folder = checkpoint("llama-f32");
const model = await share(folder);
const short = { maxTokens: 6, ignoreEos: true };
const { tokens } = await model.generate("Hi", short);

async function expectRefusal(call: Promise<unknown>, code: string, message: string | RegExp) {
  await expect(call).rejects.toMatchObject(failure(code, message));
  expect((await model.generate("Hi", short)).tokens).toEqual(tokens);
}

const banAll = Object.fromEntries(Array.from({ length: VOCAB }, (_, token) => [token, -Infinity]));

describe("generate, stream and send", () => {
  test.each(
    Object.entries({
      maxTokens: [0, -1, 1.5, NaN, "5", null],
      temperature: [-0.1, 101, NaN, Infinity, "1"],
      topK: [-1, 0.5, 2 ** 31],
      topP: [-0.1, 1.1, NaN],
      minP: [-0.1, 1.1],
      seed: [0.5, 2 ** 53, 1n],
      repetitionPenalty: [0, -1, 101],
      presencePenalty: [-2.1, 2.1],
      frequencyPenalty: [-2.1, 2.1],
      logitBias: [{ [VOCAB]: 1 }, { "-1": 1 }, { a: 1 }, { 1: NaN }, { 1: Infinity }, [1], new Map(), banAll],
      logprobs: [-1, 101, true],
      stop: ["x", [""], [1], ["x".repeat(4097)], Array(257).fill("x")],
      ignoreEos: [1],
      raw: ["yes"],
      continue: [1, true],
      templateArgs: [[], { f() {} }, { messages: [] }],
      signal: [{}, new AbortController()],
      overflow: ["truncate"],
      checkpoint: ["", true, "a\0b"],
      fill: [0],
      tools: [
        ...[[], "now", { now: null }, { now: {} }, { "a b": { parameters: {} } }, { "": { parameters: {} } }],
        ...[{ description: 1 }, { execute: "f" }, { run() {} }].map((field) => ({ now: { parameters: {}, ...field } })),
        Object.fromEntries(Array.from({ length: 257 }, (_, i) => [`t${i}`, { parameters: {} }])),
      ],
      toolChoice: ["any", "required", {}, { name: "now" }, { type: "function" }],
      parallelToolCalls: [1],
      maxSteps: [-1, 1.5, 1001],
      reasoning: ["high", 5, null, { budget: 5 }],
      beams: [4, {}, { width: 4, groups: 3 }, { width: 4, diversityPenalty: 1 }, { width: 4, topK: 1 }],
      banned: ["word", [""], [[]], [[VOCAB]], [[-1]], [5], ["\ud83d"], ["x".repeat(257)], Array(10_001).fill([1])],
      xtc: [0.5, {}, { probability: 1 }],
      curve: ["pq", [], [[-1, -1]], [-1, 0], ...JSON.parse("[[[-1,0],[-1,1]], [[-2,0],[-1,-1]], [[0,0],[1,1]]]")],
      max_tokens: [5],
      toString: [5],
    }),
  )("refuse a faulty or unknown %s", async (name, values) => {
    for (const value of values) {
      const options = { [name]: value };
      await expectRefusal(model.generate("Hi", options), "INVALID_ARGUMENT", name);
      await expectRefusal(collect(model.stream("Hi", options)), "INVALID_ARGUMENT", name);
      await expectRefusal(model.chat().send("Hi", options), "INVALID_ARGUMENT", name);
    }
  });

  test("refuse what is no adapter, unless it is undefined", async () => {
    await expectRefusal(model.generate("Hi", { adapter: {} } as never), "INVALID_ARGUMENT", "adapter");
    expect((await model.generate("Hi", { ...short, adapter: undefined } as never)).tokens).toEqual(tokens);
  });

  const tools = { now: { parameters: { type: "object" } } };
  const beams = { width: 2 };
  test.each<[object, string | RegExp]>([
    [{ regex: "a", choices: ["a"] }, "regex and choices"],
    [{ raw: true, tools }, /skip the chat template.*tools/],
    [{ raw: true, reasoning: false }, /skip the chat template.*reasoning/],
    [{ tools, toolChoice: { name: "then" } }, /one of the tools \(now\)/],
    [{ beams, checkpoint: "never-written" }, /checkpoint.*beams/],
    [{ tools: { now: { ...tools.now, execute() {} } }, checkpoint: "never-written" }, /checkpoint.*execute/],
    ...Object.entries({
      ...{ temperature: 1, topK: 1, topP: 1, minP: 0, seed: 1, curve: "hlg", fill: true },
      xtc: { probability: 1, threshold: 0.1 },
    }).map(([name, value]): [object, string] => [{ beams, [name]: value }, `so ${name} would do nothing`]),
  ])("refuse the combination %j", (options, message) =>
    expectRefusal(model.generate("Hi", options), "INVALID_ARGUMENT", message),
  );

  test.each([
    { temperature: 100, topK: 2 ** 31 - 1, logprobs: 100, seed: Number.MIN_SAFE_INTEGER },
    { temperature: 1e-6, repetitionPenalty: 0.01, logitBias: { 1: 1e6, 2: -1e6 }, frequencyPenalty: -2 },
    { temperature: Number.MIN_VALUE, topP: Number.MIN_VALUE, minP: Number.MIN_VALUE, repetitionPenalty: 100 },
  ])("take the extremes %j", async (options) => {
    const reply = await model.generate("Hi", { ...short, ...options });
    expect(reply.tokens.filter((token) => token < VOCAB)).toHaveLength(6);
  });

  test.each([
    [undefined, "prompt"],
    [[], "empty"],
    [[1, 2], "Uint32Array"],
    [Int32Array.of(1), "Uint32Array"],
    [new Uint32Array(), "empty"],
    [Uint32Array.of(1, VOCAB), "prompt[1]"],
    [[{ role: "user" }], "content"],
  ])("refuse the prompt %j", (prompt, message) =>
    expectRefusal(model.generate(prompt as never), "INVALID_ARGUMENT", message),
  );

  test("refuse raw text that has no tokens, and options that are no object", async () => {
    await expectRefusal(model.generate("", { raw: true }), "INVALID_ARGUMENT", "no tokens");
    await expectRefusal(model.generate("Hi", 5 as never), "INVALID_ARGUMENT", "options");
  });
});

test.each([[[-1]], [[VOCAB]], [[0.5]], [[NaN]], [["1"]], [Array(1)], ["12"], [null], [{ length: 2 ** 40 }]])(
  "%j are no token ids",
  async (ids) => {
    await expectRefusal(model.session().forward(ids as never), "INVALID_ARGUMENT", "tokens");
    await expectRefusal(model.detokenize(ids as never), "INVALID_ARGUMENT", "tokens");
  },
);

test("other calls check their arguments too", async () => {
  await expectRefusal(model.session().forward([]), "INVALID_ARGUMENT", "at least one");
  await expectRefusal(model.session().forward([1], { logits: "first" as never }), "INVALID_ARGUMENT", "logits");
  await expectRefusal(model.session().rewind(-1), "INVALID_ARGUMENT", "length");
  await expectRefusal(model.tokenize("Hi", { maxTokens: 1 } as never), "INVALID_ARGUMENT", "maxTokens");
  await expectRefusal(model.tokenize("Hi", { reasoning: true }), "UNSUPPORTED", "reasoning");
  await expectRefusal(model.generate("Hi", { beams: { width: 65 } }), "INVALID_ARGUMENT", "width");
  await expectRefusal(
    model.generate("Hi", { xtc: { probability: 1, threshold: 0.6 } }),
    "INVALID_ARGUMENT",
    "threshold",
  );
  await expectRefusal(model.score("Hi", "a" as never), "INVALID_ARGUMENT", "continuations");
  await expectRefusal(model.score("Hi", [1 as never]), "INVALID_ARGUMENT", "continuations[0]");
  await expectRefusal(model.score("Hi", ["a"], { seed: 1 } as never), "INVALID_ARGUMENT", "seed");
  await expectRefusal(model.score("", ["a"], { raw: true }), "INVALID_ARGUMENT", "no tokens");
  await expectRefusal(model.score(Uint32Array.of(VOCAB), ["a"]), "INVALID_ARGUMENT", "prompt[0]");
  await expectRefusal(model.perplexity([] as never), "INVALID_ARGUMENT", "text");
  await expectRefusal(model.perplexity("a"), "INVALID_ARGUMENT", "at least two");
  await expectRefusal(model.tokenize(Uint32Array.of(VOCAB)), "INVALID_ARGUMENT", "prompt[0]");
});

describe("loadModel", () => {
  test.each(
    Object.entries({
      device: ["tpu"],
      threads: [0, 1.5, 257],
      quantize: [5, "4", true, {}],
      contextLength: [1, 1025, 2 ** 31],
      maxConcurrency: [0, 257],
      maxQueue: [-1, Infinity],
      memoryLimit: [0, "4GB", NaN, Infinity],
      kvCache: ["int8", { bits: 8 }],
      prefixCache: ["on", null, { maxDiskBytes: 1e9 }, { folder: "x" }],
      onProgress: [true],
      dtype: ["q4"],
    }),
  )("refuses a faulty or unknown %s", async (name, values) => {
    for (const value of values) await expectRefusal(loadModel(folder, { [name]: value }), "INVALID_ARGUMENT", name);
  });

  test.each([
    [{ quantize: { bits: 7 } }, "INVALID_ARGUMENT", "bits"],
    [{ quantize: { bits: 4, groupSize: 48 } }, "INVALID_ARGUMENT", "groupSize"],
    [{ quantize: { bits: 3, mode: "mxfp4" } }, "INVALID_ARGUMENT", "mxfp4"],
    [{ experts: {} }, "INVALID_ARGUMENT", "cacheBytes"],
    [{ kvCache: { encoding: "q4" } }, "INVALID_ARGUMENT", "encoding"],
    [{ kvCache: { layout: "ring" } }, "INVALID_ARGUMENT", "layout"],
    [{ prefixCache: { maxBytes: -1 } }, "INVALID_ARGUMENT", "maxBytes"],
    [{ prefixCache: { dir: "" } }, "INVALID_ARGUMENT", "dir"],
    [{ cluster: {} }, "INVALID_ARGUMENT", "cluster needs hosts"],
    [{ wiredMemory: true }, "UNSUPPORTED", "wiredMemory"],
  ] as [object, string, string][])("refuses %j", (options, code, name) =>
    expectRefusal(loadModel(folder, options), code, name),
  );

  test("refuses kernels that do not exist", () =>
    expectRefusal(open(folder, { kernels: "avx9" }), "UNSUPPORTED", "MLX_INFERENCE_KERNELS"));
});

describe("inputs are copied at the call", () => {
  test("messages and options", async () => {
    const make = () => ({
      messages: [{ role: "user", content: "Hi" }] as [Message],
      options: { ...short, stop: ["never"], logitBias: { 1: 0 } },
    });
    const { messages, options } = make();
    const calls = [model.generate(messages, options), model.chat({ messages, ...options }).send()];
    const streams = [model.stream(messages, options), model.chat().stream("Hi", options)];
    messages[0].content = "Bye";
    options.maxTokens = 1;
    options.logitBias[1] = 100;
    options.stop[0] = '"';
    for (const call of calls) expect((await call).tokens).toEqual(tokens);
    for (const stream of streams) expect((await collect(stream)).reply.tokens).toEqual(tokens);
  });

  test("token ids, even if their buffer is then taken away", async () => {
    const ids = await model.tokenize("Hi");
    const [kept, expected] = [ids.slice(), await lastLogits(model.session(), ids)];
    const calls = [model.generate(ids, short), lastLogits(model.session(), ids), model.tokenize(ids)] as const;
    structuredClone(ids, { transfer: [ids.buffer as ArrayBuffer] });
    expect(await Promise.all(calls)).toMatchObject([{ tokens }, expected, kept]);
  });
});

test("arrays and objects may come from another realm, or be frozen", async () => {
  const ids = await model.tokenize("Hi");
  const foreign = runInNewContext(`({
    ids: Uint32Array.of(0, ${ids}).subarray(1),
    messages: Object.freeze([Object.freeze({ role: "user", content: "Hi" })]),
    options: Object.freeze({ maxTokens: 6, ignoreEos: true, stop: ["never"], logitBias: { 1: 0 } }),
  })`);
  for (const prompt of [foreign.ids, foreign.messages]) {
    expect((await model.generate(prompt, foreign.options)).tokens).toEqual(tokens);
  }
  expect(await model.detokenize(foreign.ids)).toBe(await model.detokenize(ids));
  expect(await lastLogits(model.session(), foreign.ids)).toEqual(await lastLogits(model.session(), ids));
});
