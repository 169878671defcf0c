import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { filesOf, NAMES } from "../dialects/support.js";
import { checkpoint, open, roomy, share } from "../model/support.js";
import { failure } from "../support.js";
import { puppet } from "../tools/puppet.js";
import { ANSWER, CALLS } from "../tools/support.js";
import { all, HI, mlx } from "./support.js";

const thinker = mlx(await puppet(["<think>", "Hm.", "</think>", ...CALLS], ANSWER, "{# <think></think> #}"));
const functions = ["weather", "time"].map((name) => ({ type: "function", name, inputSchema: { type: "object" } }));
const block = (kind: string, deltas: number) => [
  `${kind}-start`,
  ...Array(deltas).fill(`${kind}-delta`),
  `${kind}-end`,
];
const typesOf = async (options: object) =>
  (await all((await thinker.doStream({ prompt: HI, tools: functions, ...options })).stream)).map(({ type }) => type);

test("parts come in the order of the specification", async () => {
  const prose = ["stream-start", "response-metadata", ...block("reasoning", 1), ...block("text", 2)];
  const calls = [...block("tool-input", 3), "tool-call", ...block("tool-input", 1), "tool-call"];
  expect(await typesOf({})).toEqual([...prose, ...calls, "finish"]);
  expect(await typesOf({ maxOutputTokens: 7 })).toEqual([...prose, ...block("tool-input", 1), "finish"]);
  expect((await typesOf({ includeRawChunks: true })).slice(-2)).toEqual(["raw", "finish"]);
});

test("streamText runs tools over several steps, and ends as generateText does", async () => {
  const tools = {
    weather: tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `rain in ${city}` }),
    time: tool({ inputSchema: z.object({}), execute: () => 12 }),
  };
  const settings = { model: thinker, prompt: "Hi", tools, stopWhen: stepCountIs(3) };
  const result = streamText(settings);
  expect(await all(result.textStream)).toEqual(["Let me", " look.", ...ANSWER]);
  const summary = (steps) =>
    steps.map((step) => [step.reasoningText, step.toolResults.map(({ output }) => output), step.usage.totalTokens]);
  const streamed = summary(await result.steps);
  expect(streamed).toEqual(summary((await generateText(settings)).steps));
  expect(streamed[0].slice(0, 2)).toEqual(["Hm.", ["rain in Oslo", 12]]);
});

test("an object grows as it streams", async () => {
  const model = mlx(await puppet(['{"city": "Os', 'lo"}']));
  const result = streamText({ model, prompt: "Hi", output: Output.object({ schema: z.object({ city: z.string() }) }) });
  expect(await all(result.partialOutputStream)).toEqual([{ city: "Os" }, { city: "Oslo" }]);
});

test.each(NAMES)("streamed input joins to the call's JSON in the format %s", async (name) => {
  const config = { max_position_embeddings: 4096, eos_token_id: null };
  const model = mlx(await open(checkpoint("llama-f32", { ...filesOf(name), "config.json": config })));
  const inputSchema = z.object({
    quote: z.literal('a "b"\\\n'),
    code: z.literal("007"),
    days: z.tuple([z.literal(7)]),
  });
  const { fullStream } = streamText({
    model,
    prompt: "Hi",
    tools: { note: tool({ inputSchema }) },
    toolChoice: "required",
    reasoning: "none",
    providerOptions: { mlx: { parallelToolCalls: false } },
  });
  const parts = await all(fullStream);
  const json = parts.map((part) => (part.type === "tool-input-delta" ? part.delta : "")).join("");
  const input = { quote: 'a "b"\\\n', code: "007", days: [7] };
  expect(parts.filter(({ type }) => type === "tool-call" || type === "error")).toMatchObject([{ input }]);
  expect(JSON.parse(json)).toEqual(input);
});

const endless = await share(roomy());
const ENDLESS = { providerOptions: { mlx: { ignoreEos: true } } };
const idle = () => vi.waitFor(() => expect(endless.stats()).toMatchObject({ activeRequests: 0, queuedRequests: 0 }));

test("an abort stops the work, streamed or not", async () => {
  const stop = new AbortController();
  const settings = { model: mlx(endless), prompt: "Hi", abortSignal: stop.signal, ...ENDLESS };
  const whole = generateText(settings).catch((error) => error);
  const types = [];
  for await (const { type } of streamText(settings).fullStream) {
    if (type === "text-delta") stop.abort();
    types.push(type);
  }
  expect(types.at(-1)).toBe("abort");
  expect(types).not.toContain("error");
  expect(await whole).toBe(stop.signal.reason);
  await idle();
});

test("cancelling the stream stops the work", async () => {
  for await (const { type } of (await mlx(endless).doStream({ prompt: HI, ...ENDLESS })).stream) {
    if (type === "text-delta") break;
  }
  await idle();
});

test("a failure in the middle closes the text, and reaches onError", async () => {
  const model = await open(roomy());
  const onError = vi.fn();
  const result = streamText({ model: mlx(model), prompt: "Hi", onError, ...ENDLESS });
  const types = [];
  for await (const { type } of result.fullStream) {
    if (type === "text-delta") void model.dispose();
    types.push(type);
  }
  expect(types.slice(-4)).toEqual(["text-end", "error", "finish-step", "finish"]);
  expect(onError.mock.calls).toMatchObject([[{ error: failure("DISPOSED", "disposed") }]]);
  expect(await result.finishReason).toBe("error");
});
