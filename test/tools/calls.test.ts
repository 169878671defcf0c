import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import type { GenerateOptions, Message } from "../../lib/index.js";
import { checkpoint, collect, newFolder, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { call, promptOf, puppet } from "./puppet.js";
import { CALLS, caller, toolsWith, withoutIds, working } from "./support.js";

const model = await share(await caller());
const tools = toolsWith();
const id = expect.stringMatching(/^[a-zA-Z0-9]{9}$/);
const BOTH = [
  { id, name: "weather", arguments: { city: "Oslo" } },
  { id, name: "time", arguments: {} },
];

test("calls arrive apart from the text, piece by piece and then whole", async () => {
  const { events, texts, reply } = await collect(model.stream("Hi", { tools, logprobs: 0 }));
  expect(reply).toMatchObject({ text: "Let me look.", toolCalls: BOTH, finishReason: "tool-calls" });
  expect(reply.messages).toEqual([{ role: "assistant", content: "Let me look.", toolCalls: reply.toolCalls }]);
  const [weather, time] = reply.toolCalls;
  expect(weather?.id).not.toBe(time?.id);
  expect(events.filter(({ type }) => type.startsWith("tool"))).toEqual([
    ...['{"ci', 'ty": "Os', 'lo"}'].map((text) => ({ type: "tool-input", id: weather?.id, name: "weather", text })),
    { type: "tool-call", call: weather },
    { type: "tool-input", id: time?.id, name: "time", text: "{}" },
    { type: "tool-call", call: time },
  ]);
  expect(reply.logprobs?.map(({ text }) => text)).toEqual(CALLS);
  expect(texts.flatMap(({ logprobs = [] }) => logprobs.map(({ text }) => text))).toEqual(["Let me", " look."]);
});

test("a history of calls and results, kept as JSON, is answered", async () => {
  const { messages, toolCalls } = await model.generate("Hi", { tools });
  const results = toolCalls.map(({ id }) => ({ role: "tool", toolCallId: id, content: "rain" }));
  const history = JSON.parse(JSON.stringify([{ role: "user", content: "Hi" }, ...messages, ...results]));
  const reply = await model.generate(history, { tools });
  expect(reply).toMatchObject({ text: "Rain at noon.", toolCalls: [], finishReason: "stop" });
  expect(reply.usage.promptTokens).toBe((await model.tokenize(history, { tools })).length);
  expect(await promptOf(model, history, { tools })).toMatch(/Today's weather.*"city": "Oslo".*rain/s);
});

test.each<[GenerateOptions, object]>([
  [{ toolChoice: "none" }, { text: "Let me look.", toolCalls: [], finishReason: "stop" }],
  [{ parallelToolCalls: false }, { toolCalls: BOTH.slice(0, 1), finishReason: "tool-calls" }],
  [{ toolChoice: { name: "time" } }, { text: "", toolCalls: BOTH.slice(1), finishReason: "tool-calls" }],
  [{ maxTokens: 5 }, { text: "Let me look.", toolCalls: [], finishReason: "length" }],
  [{ maxTokens: 6 }, { toolCalls: BOTH.slice(0, 1), finishReason: "length" }],
  [{ stop: ["Oslo", "<tool", ".!"] }, { text: "Let me look.", toolCalls: BOTH }],
  [{ stop: ["look"] }, { text: "Let me ", toolCalls: [], finishReason: "stop" }],
  [
    { beams: { width: 2 }, stop: ["Oslo"], maxTokens: 12 },
    { text: "Let me look.", toolCalls: BOTH },
  ],
])("%j", async (options, wanted) => expect(await model.generate("Hi", { tools, ...options })).toMatchObject(wanted));

test("a model with random weights and no tools in its template makes valid calls, in a batch", async () => {
  const tiny = await open(checkpoint("llama-f32"));
  const parameters = z.strictObject({ unit: z.enum(["C", "F"]), days: z.int().min(1).max(7) });
  const options = { tools: { forecast: { parameters } }, toolChoice: "required", parallelToolCalls: false } as const;
  const ask = (seed: number) => tiny.generate("Hi", { ...options, temperature: 1, seed });
  const replies = await Promise.all(Array.from({ length: 12 }, (_, seed) => ask(seed)));
  for (const { toolCalls, usage } of replies) {
    expect(toolCalls.map((one) => [one.name, parameters.safeParse(one.arguments).success])).toEqual([
      ["forecast", true],
    ]);
    expect(usage.filledTokens).toBeGreaterThan(usage.completionTokens / 2);
  }
  expect(new Set(replies.map(({ tokens }) => `${tokens}`)).size).toBeGreaterThan(3);
  expect((await ask(3)).tokens).toEqual(replies[3]?.tokens);
});

test("with a schema too, the model calls first and then gives the object", async () => {
  const own = await open(await puppet([call("time", "{}")], ['{"hour": 12}']));
  const schema = z.object({ hour: z.int().transform((hour) => `${hour}:00`) });
  expect(await own.generate("Hi", { tools, schema })).not.toHaveProperty("object");
  expect(await own.generate("Hi", { tools: working, schema })).toMatchObject({ object: { hour: "12:00" } });
});

test("a checkpoint goes on from the middle of a call, and knows its options", async () => {
  const options = { tools, checkpoint: join(newFolder(), "progress") };
  await model.generate("Hi", { ...options, maxTokens: 4 });
  const [resumed, whole] = [await model.generate("Hi", options), await model.generate("Hi", { tools })];
  expect(withoutIds([resumed.messages, resumed.tokens])).toEqual(withoutIds([whole.messages, whole.tokens]));
  for (const change of [
    { toolChoice: "required" },
    { parallelToolCalls: false },
    { tools: { time: tools.time } },
  ] as const) {
    await expect(model.generate("Hi", { ...options, ...change })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "another prompt, options"),
    );
  }
});

test("drop-oldest keeps calls with their results", async () => {
  const own = await open(await caller(), { contextLength: 1000 });
  const chat = own.chat({ tools: working, overflow: "drop-oldest" });
  const dropped = [];
  for (let turn = 0; turn < 12; turn++) {
    const reply = await chat.send(`Question ${turn}`);
    expect(reply.text).toBe("Let me look.\n\nRain at noon.");
    dropped.push(reply.droppedMessages as number);
  }
  expect(dropped.at(-1)).toBeGreaterThan(0);
  expect(new Set(dropped.map((index) => (chat.messages[index] as Message).role))).toEqual(new Set(["user"]));
});

test("parameters that cannot be enforced are refused before anything is generated", async () => {
  for (const parameters of [{ type: "string" }, { type: "object", properties: { a: { $ref: "#/nowhere" } } }]) {
    const events = model.stream("Hi", { tools: { odd: { parameters } } })[Symbol.asyncIterator]();
    await expect(events.next()).rejects.toMatchObject(failure("INVALID_SCHEMA", "odd"));
  }
});
