import { generateText, jsonSchema, Output, stepCountIs, tool } from "ai";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import type { GenerateOptions } from "../../lib/index.js";
import { checkpoint, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { promptOf, puppet } from "../tools/puppet.js";
import { caller } from "../tools/support.js";
import { features, HI, mlx } from "./support.js";

const tiny = await share(checkpoint("llama-f32"));
const calling = await share(await caller());
const ask = (settings: object) => generateText({ model: mlx(tiny), prompt: "Hi", maxOutputTokens: 40, ...settings });

const SAMPLED = { temperature: 1.5, seed: 1 };
const plain = await tiny.generate("Hi", { ...SAMPLED, maxTokens: 40 });
const stop = [/[a-z]/.exec(plain.text)?.[0] as string];

test.each<[object, GenerateOptions?]>([
  [{ temperature: 0.2 }],
  [{ seed: 2 }],
  [{ topK: 3 }],
  [{ topP: 0.2 }],
  [{ presencePenalty: -2 }],
  [{ frequencyPenalty: -2 }],
  [{ maxOutputTokens: 3 }, { maxTokens: 3 }],
  [{ stopSequences: stop }, { stop }],
  [{ providerOptions: { mlx: { minP: 0.5 }, other: { minP: "x" } } }, { minP: 0.5 }],
  [{ providerOptions: { mlx: { regex: "[ab]{5}" } } }, { regex: "[ab]{5}" }],
])("%j does what the library's option does", async (settings, options = settings) => {
  const wanted = await tiny.generate("Hi", { ...SAMPLED, maxTokens: 40, ...options });
  const { text, finishReason, warnings } = await ask({ ...SAMPLED, ...settings });
  expect([text, finishReason, warnings]).toEqual([wanted.text, wanted.finishReason, []]);
  expect(text).not.toBe(plain.text);
});

test("usage counts cached tokens, and the metadata has what the SDK has no place for", async () => {
  const prompt = "A prompt that is asked twice.";
  await ask({ prompt });
  const { usage, providerMetadata } = await ask({ prompt, providerOptions: { mlx: { logprobs: 0, ignoreEos: true } } });
  const inputTokens = (await tiny.tokenize(prompt)).length;
  expect(usage).toMatchObject({
    inputTokens,
    inputTokenDetails: { cacheReadTokens: inputTokens - 1, noCacheTokens: 1 },
    outputTokens: 40,
  });
  expect(providerMetadata?.mlx.logprobs).toHaveLength(40);
});

test("what cannot be honoured is a warning, or an error that names it", async () => {
  const { warnings } = await ask({
    headers: { "x-trace": "1" },
    reasoning: "high",
    output: Output.choice({ options: ["a"], name: "grade" }),
    tools: {
      search: { type: "provider", id: "other.search", args: {}, inputSchema: z.object({}) },
      time: tool({ inputSchema: z.object({}), inputExamples: [{ input: {} }] }),
    },
    toolChoice: "none",
  });
  expect(features(warnings)).toEqual(
    ["headers", "responseFormat.name", "provider tool other.search", "inputExamples of time", "reasoning"].map(
      (feature) => `unsupported: ${feature}`,
    ),
  );
  const image = { type: "file", mediaType: "image/png", data: new Uint8Array(8) };
  for (const [settings, code, message] of [
    [{ providerOptions: { mlx: { min_p: 1 } } }, "INVALID_ARGUMENT", 'providerOptions.mlx has no option "min_p"'],
    [{ providerOptions: { mlx: { minP: 2 } } }, "INVALID_ARGUMENT", "minP must be"],
    [{ prompt: [{ role: "user", content: [image] }] }, "UNSUPPORTED", "image/png"],
  ] as const) {
    await expect(ask(settings)).rejects.toMatchObject(failure(code, message));
  }
});

test("a model with random weights gives objects, arrays, choices and bare JSON", async () => {
  const schema = z.object({ unit: z.enum(["C", "F"]), day: z.iso.date(), note: z.string().max(3).nullable() });
  const outputOf = async (output: unknown) => (await ask({ ...SAMPLED, maxOutputTokens: 400, output })).output;
  expect(schema.safeParse(await outputOf(Output.object({ schema }))).success).toBe(true);
  expect(["rain", "sun"]).toContain(await outputOf(Output.choice({ options: ["rain", "sun"] })));

  const model = mlx(await puppet(['{"elements": ', "[1, 2]}"]));
  expect((await ask({ model, output: Output.array({ element: z.int() }) })).output).toEqual([1, 2]);
  expect((await ask({ model, output: Output.json() })).output).toEqual({ elements: [1, 2] });
  const prose = { model: mlx(await puppet(["Not JSON"])), providerOptions: { mlx: { logitBias: { 90: 20, 92: 30 } } } };
  expect((await ask({ ...prose, output: Output.json() })).output).toEqual({});
});

const tools = {
  weather: tool({ description: "Today's", inputSchema: z.object({ city: z.string() }), execute: () => "rain" }),
  time: tool({
    inputSchema: jsonSchema({ type: "object", additionalProperties: false }),
    execute: () => ({ hour: 12 }),
  }),
};

test("tools run over several steps, with the prompts that the library's own loop makes", async () => {
  const generate = vi.spyOn(calling, "generate");
  const { steps } = await generateText({ model: mlx(calling), prompt: "Hi", tools, stopWhen: stepCountIs(3) });
  expect(steps).toMatchObject([
    {
      text: "Let me look.",
      finishReason: "tool-calls",
      toolResults: [
        { toolName: "weather", input: { city: "Oslo" }, output: "rain" },
        { toolName: "time", input: {} },
      ],
    },
    { text: "Rain at noon.", finishReason: "stop" },
  ]);
  const [history, options] = generate.mock.lastCall;
  expect(await promptOf(calling, history, { tools: options?.tools })).toMatch(
    /Today's.*Let me look.*"city": "Oslo".*tool\nrain<.*tool\n\{"hour":12\}</s,
  );
});

test.each([
  ["none", []],
  ["required", ["time"]],
  [{ type: "tool", toolName: "time" }, ["time"]],
])("toolChoice %j", async (toolChoice, names) => {
  const settings = { toolChoice, tools: { time: tools.time }, providerOptions: { mlx: { parallelToolCalls: false } } };
  const { toolCalls } = await ask({ ...settings, maxOutputTokens: 100 });
  expect(toolCalls.map(({ toolName }) => toolName)).toEqual(names);
});

test("every kind of part in a history is mapped, or left out with a warning", async () => {
  const call = (toolCallId: string, input: unknown = {}) => ({ type: "tool-call", toolCallId, toolName: "f", input });
  const result = (toolCallId: string, output: object) => ({ type: "tool-result", toolCallId, toolName: "f", output });
  const file = (mediaType: string, data: unknown) => ({ type: "file", mediaType, data: { type: "data", data } });
  const outputs = [
    [{ type: "json", value: [null] }, "[null]"],
    [{ type: "error-text", value: "offline" }, "Error: offline"],
    [{ type: "error-json", value: { code: 5 } }, 'Error: {"code":5}'],
    [{ type: "execution-denied", reason: "costly" }, "The user did not allow this call: costly"],
    [
      { type: "content", value: [{ type: "text", text: "a" }, file("image/png", ""), file("text/csv", btoa("b,c"))] },
      "a\nb,c",
    ],
  ] as const;
  const prompt = [
    { role: "system", content: "Be brief." },
    { role: "user", content: [...HI[0].content, file("text/plain", Buffer.from("\ufeffnotes"))] },
    {
      role: "assistant",
      content: [
        { type: "reasoning", text: "Hm." },
        call("remote", { at: new Date(0) }),
        result("remote", { type: "text", value: "found" }),
        { type: "custom", kind: "other.state" },
        { type: "text", text: "More." },
        ...outputs.map((_, i) => call(`${i}`)),
      ],
    },
    { role: "tool", content: outputs.map(([output], i) => result(`${i}`, output)) },
  ];
  const generate = vi.spyOn(calling, "generate");
  const { warnings } = await mlx(calling).doGenerate({ prompt });
  expect(generate.mock.lastCall?.[0]).toEqual([
    { role: "system", content: "Be brief." },
    { role: "user", content: "Hi\nnotes" },
    {
      role: "assistant",
      content: "",
      reasoning: "Hm.",
      toolCalls: [{ id: "remote", name: "f", arguments: { at: "1970-01-01T00:00:00.000Z" } }],
    },
    { role: "tool", toolCallId: "remote", content: "found" },
    {
      role: "assistant",
      content: "More.",
      toolCalls: outputs.map((_, i) => ({ id: `${i}`, name: "f", arguments: {} })),
    },
    ...outputs.map(([, content], i) => ({ role: "tool", toolCallId: `${i}`, content })),
  ]);
  expect(features(warnings)).toEqual([
    "unsupported: custom content in an assistant message",
    "unsupported: image/png content in a tool's result",
  ]);
});

test("reasoning comes apart from the answer, at the nearest effort that the template has", async () => {
  const script = ["<think>", "Two and", " two.", "</think>", "Four."];
  const toggle = '{% if enable_thinking is false %}{{ "<think>\\n\\n</think>\\n\\n" }}{% endif %}';
  const model = mlx(await open(await puppet(script, [], toggle)));
  const thought = await ask({ model, reasoning: "low" });
  expect(thought).toMatchObject({ reasoningText: "Two and two.", text: "Four." });
  expect(thought.usage.outputTokenDetails).toEqual({ reasoningTokens: 2, textTokens: 3 });
  expect(features(thought.warnings)).toEqual(["unsupported: reasoning"]);
  expect(await ask({ model, reasoning: "none" })).toMatchObject({ reasoningText: undefined, warnings: [] });

  const graded = await open(await puppet(script, [], `{{ reasoning_effort ~ "\\n" if reasoning_effort }}${toggle}`));
  const generate = vi.spyOn(graded, "generate");
  for (const [reasoning, effort, warned] of [
    ["medium", "medium", []],
    ["max", "high", ["compatibility: reasoning"]],
  ]) {
    expect(features((await ask({ model: mlx(graded), reasoning })).warnings)).toEqual(warned);
    expect(generate.mock.lastCall?.[1]?.reasoning).toEqual({ effort });
  }
});
