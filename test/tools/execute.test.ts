import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { type Message, type Model, type Tool, tool } from "../../lib/index.js";
import { collect, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { puppet } from "./puppet.js";
import { ANSWER, CALLS, caller, toolsWith, withoutIds, working } from "./support.js";

const folder = await caller();
const model = await share(folder, { maxConcurrency: 1 });
const user: Message = { role: "user", content: "Hi" };
const resultsOf = (messages: Message[]) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);

test("the calls of a round run at once, and the model answers with their results", async () => {
  let release = () => {};
  const waiting = new Promise<void>((resolve) => {
    release = resolve;
  });
  const weather = vi.fn((args) => waiting.then(() => `rain in ${args.city}`));
  const tools = toolsWith(weather, () => {
    setTimeout(release);
    return { hour: 12 };
  });
  const { events, texts, reply } = await collect((await open(folder)).stream("Hi", { tools, logprobs: 0 }));

  const calls = events.flatMap((event) => (event.type === "tool-call" ? [event.call] : []));
  expect(weather.mock.calls).toEqual([[{ city: "Oslo" }, { call: calls[0], signal: expect.any(AbortSignal) }]]);
  expect(events.filter(({ type }) => type === "tool-result")).toEqual([
    { type: "tool-result", call: calls[1], result: { hour: 12 }, isError: false },
    { type: "tool-result", call: calls[0], result: "rain in Oslo", isError: false },
  ]);
  expect(JSON.parse(JSON.stringify(reply.messages))).toStrictEqual(reply.messages);
  expect(reply.messages).toEqual([
    { role: "assistant", content: "Let me look.", toolCalls: calls },
    { role: "tool", content: "rain in Oslo", toolCallId: calls[0]?.id },
    { role: "tool", content: '{"hour":12}', toolCallId: calls[1]?.id },
    { role: "assistant", content: "Rain at noon." },
  ]);
  expect(reply).toMatchObject({ text: "Let me look.\n\nRain at noon.", toolCalls: [], finishReason: "stop" });
  expect(texts.map(({ text }) => text).join("")).toBe(reply.text);
  expect(reply.logprobs?.map(({ text }) => text)).toEqual([...CALLS, ...ANSWER]);

  const lengthOf = async (messages: Message[]) => (await model.tokenize(messages, { tools })).length;
  const [first, second] = [await lengthOf([user]), await lengthOf([user, ...reply.messages.slice(0, -1)])];
  expect(reply.usage).toMatchObject({
    promptTokens: first + second,
    cachedTokens: first + CALLS.length,
    completionTokens: CALLS.length + ANSWER.length,
    contextTokens: second + ANSWER.length,
  });
});

test.each<[string, Tool["execute"], RegExp, boolean]>([
  ["returns nothing", () => {}, /^null$/, false],
  ["throws", () => JSON.parse("{"), /^Error: .*JSON/, true],
  ["rejects with a string", () => Promise.reject("offline"), /^Error: offline$/, true],
  ["returns what JSON cannot hold", () => 1n, /^Error: .*BigInt/, true],
  ["changes its arguments", (args, { call }) => Object.assign(call.arguments, args, { city: 1 }), /"city":1/, false],
])("a tool that %s is reported to the model", async (_, execute, content, isError) => {
  const { events, reply } = await collect(model.stream("Hi", { tools: toolsWith(execute, () => "noon") }));
  expect(resultsOf(reply.messages)).toEqual([expect.stringMatching(content), "noon"]);
  const call = expect.objectContaining({ arguments: { city: "Oslo" } });
  expect(events).toContainEqual(expect.objectContaining({ type: "tool-result", call, isError }));
  expect(reply.messages[0]?.toolCalls?.[0]).toEqual(call);
  expect(reply.finishReason).toBe("stop");
});

test("a Standard Schema validates the arguments, and execute gets its output", async () => {
  const run = async (city: z.ZodType) => {
    const weather = tool({ parameters: z.object({ city }), execute: (args) => args.city });
    return resultsOf((await model.generate("Hi", { tools: { ...working, weather } })).messages)[0];
  };
  expect(await run(z.string().transform((city) => city.toUpperCase()))).toBe("OSLO");
  expect(await run(z.string().refine((city) => city === "Lima", "No such city"))).toMatch(/^Error: .*city: No such/);
});

test("execute may be a method", async () => {
  class Clock {
    parameters = { type: "object" };
    #hour = 12;
    execute() {
      return this.#hour;
    }
  }
  const { messages } = await model.generate("Hi", { tools: { ...working, time: new Clock() } });
  expect(resultsOf(messages)).toEqual(["rain", "12"]);
});

test("nothing runs if a call has no execute, the round was cut, or no step or token is left", async () => {
  const execute = vi.fn();
  const tools = toolsWith(execute, execute);
  for (const [options, finishReason, left] of [
    [{ tools: toolsWith(execute) }, "tool-calls", 2],
    [{ tools, maxSteps: 0 }, "tool-calls", 2],
    [{ tools, maxTokens: 6 }, "length", 1],
    [{ tools, maxTokens: 6, parallelToolCalls: false }, "tool-calls", 1],
  ] as const) {
    expect(await model.generate("Hi", options)).toMatchObject({ finishReason, toolCalls: { length: left } });
  }
  expect(execute).not.toHaveBeenCalled();
});

test("maxSteps and maxTokens bound all the rounds", async () => {
  const looping = await open(await puppet(CALLS, CALLS));
  for (const maxSteps of [undefined, 2]) {
    const reply = await looping.generate("Hi", { tools: working, maxSteps });
    expect(resultsOf(reply.messages)).toHaveLength(2 * (maxSteps ?? 8));
    expect(reply).toMatchObject({ finishReason: "tool-calls", toolCalls: reply.messages.at(-1)?.toolCalls });
  }
  const cut = await model.generate("Hi", { tools: working, maxTokens: CALLS.length + 1 });
  expect(cut).toMatchObject({ text: "Let me look.\n\nRain", finishReason: "length" });
});

test("a forced call binds the first round only, with beams too", async () => {
  for (const beams of [undefined, { width: 2 }]) {
    const reply = await model.generate("Hi", { tools: working, toolChoice: { name: "time" }, beams, maxTokens: 80 });
    expect([reply.text, resultsOf(reply.messages)]).toEqual(["Rain at noon.", ['{"hour":12}']]);
  }
});

test("a tool holds no slot, so it may call the model", async () => {
  const weather = async () => [model.stats(), (await model.generate("Hi", { maxTokens: 1 })).text];
  const { messages } = await model.generate("Hi", { tools: toolsWith(weather, () => "noon") });
  expect(JSON.parse(resultsOf(messages)[0] as string)).toMatchObject([
    { activeRequests: 0, queuedRequests: 0 },
    "Let me",
  ]);
});

test("a chat keeps the rounds, and with continue joins the first to its last message", async () => {
  const chat = model.chat({ tools: working });
  const { messages } = await chat.send("Hi");
  expect(chat.messages).toEqual([user, ...messages]);
  const whole = withoutIds(chat.messages);
  chat.messages = [user, { role: "assistant", content: "Let me" }];
  expect((await chat.send(undefined, { continue: true })).text).toBe(" look.\n\nRain at noon.");
  expect(withoutIds(chat.messages)).toEqual(whole);
});

test("a result that does not fit is CONTEXT_OVERFLOW, and leaves a chat as it was", async () => {
  const chat = model.chat({ tools: toolsWith(() => "1".repeat(5000), Date) });
  await expect(chat.send("Hi")).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "contextLength"));
  expect(chat.messages).toEqual([]);
});

describe("a tool that never ends gets the signal, and is not waited for", () => {
  async function stuck(own: Model, signal?: AbortSignal) {
    const signals: AbortSignal[] = [];
    const tools = toolsWith((_, context) => new Promise(() => signals.push(context.signal)), Date);
    const chat = own.chat({ tools, signal });
    const reader = chat.stream("Hi")[Symbol.asyncIterator]();
    while ((await reader.next()).value.type !== "tool-result");
    return { chat, reader, signal: signals[0] as AbortSignal };
  }

  test("on an abort", async () => {
    const controller = new AbortController();
    const { chat, reader, signal } = await stuck(model, controller.signal);
    const read = reader.next();
    controller.abort("enough");
    await expect(read).rejects.toBe("enough");
    expect([signal.reason, chat.messages]).toEqual(["enough", []]);
  });

  test("on leaving the loop", async () => {
    const { chat, reader, signal } = await stuck(model);
    await reader.return?.();
    expect(signal.aborted).toBe(true);
    expect((await chat.send("Hi", { tools: working })).finishReason).toBe("stop");
  });

  test("on dispose", async () => {
    const own = await open(folder);
    const { reader, signal } = await stuck(own);
    await own.dispose();
    await expect(reader.next()).rejects.toMatchObject(failure("DISPOSED", "disposed"));
    expect(signal.reason).toMatchObject({ code: "DISPOSED" });
  });
});

test("an abort or a dispose at any moment ends a call cleanly, and harms no neighbour", async () => {
  const options = { tools: working, banned: ["never"] };
  for (let delay = 0; delay < 40; delay += 4) {
    const own = await open(folder);
    const aborted = own.generate("Hi", { ...options, signal: AbortSignal.timeout(delay) }).catch((e) => e.name);
    const { text } = await own.generate("Hi", options);
    expect(text).toBe("Let me look.\n\nRain at noon.");
    expect(["TimeoutError", expect.objectContaining({ text })]).toContainEqual(await aborted);

    const doomed = await open(folder);
    const ended = doomed.generate("Hi", options).catch((e) => e.code);
    await new Promise((resolve) => setTimeout(resolve, delay));
    await doomed.dispose();
    expect(["DISPOSED", expect.objectContaining({ text })]).toContainEqual(await ended);
  }
});
