import { expect, test, vi } from "vitest";
import { filesOf, NAMES } from "../dialects/support.js";
import { checkpoint, open, share } from "../model/support.js";
import { puppet } from "../tools/puppet.js";
import { caller } from "../tools/support.js";
import { HI, openServer, refused, shareServer } from "./support.js";

const THOUGHT = ["<think>", "Two and", " two.", "\n</th", "ink>", "\n\nIt is", " four."];
const SWITCH = '{% if enable_thinking is false %}{{ "<think>\\n\\n</think>\\n\\n" }}{% endif %}';
const thinker = await share(await puppet(THOUGHT, [], SWITCH));
const { client } = await shareServer({ models: { caller: await caller(), thinker } });

const city = { type: "object", properties: { city: { type: "string", maxLength: 4 } }, required: ["city"] };
const tools = [
  { type: "function" as const, function: { name: "weather", parameters: city } },
  { type: "function" as const, function: { name: "time" } },
];
const base = { model: "caller", messages: HI, tools };
const WEATHER = { type: "function", function: { name: "weather", arguments: '{"city":"Oslo"}' } };
const TIME = { type: "function", function: { name: "time", arguments: "{}" } };

test.each([
  [{}, "Let me look.", [WEATHER, TIME], "tool_calls"],
  [{ parallel_tool_calls: false }, "Let me look.", [WEATHER], "tool_calls"],
  [{ tool_choice: { type: "function", function: { name: "time" } } }, null, [TIME], "tool_calls"],
  [{ tool_choice: "none" }, "Let me look.", [], "stop"],
  [{ max_tokens: 5 }, "Let me look.", [], "length"],
])("%j, whole and streamed", async (fields, content, calls, finish_reason) => {
  const request = { ...base, ...(fields as object) };
  const whole = await client.chat.completions.create(request);
  for (const { choices } of [whole, await client.chat.completions.stream(request).finalChatCompletion()]) {
    expect(choices).toMatchObject([{ message: { content }, finish_reason }]);
    expect(choices[0].message.tool_calls ?? []).toMatchObject(calls);
  }
});

test.each([false, true])("the client's own tool loop runs to an answer, with stream: %s", async (stream) => {
  const run = vi.fn(() => "rain");
  const runnable = tools.map((one) => ({ ...one, function: { ...one.function, function: run, parse: JSON.parse } }));
  const runner = client.chat.completions.runTools({ ...base, tools: runnable, stream } as never);
  expect(await runner.finalContent()).toBe("Rain at noon.");
  expect(run.mock.calls.map((call: unknown[]) => call[0])).toEqual([{ city: "Oslo" }, {}]);
});

test("tools that cannot be used are refused", async () => {
  const ask = (fields: object) => client.chat.completions.create({ ...base, ...fields });
  await expect(ask({ tools: [tools[0], tools[0]] })).rejects.toMatchObject(refused(400, "tools", "two functions"));
  const odd = { type: "function", function: { name: "odd", parameters: { type: "string" } } };
  await expect(ask({ tools: [odd], stream: true })).rejects.toMatchObject(refused(400, "tools", "odd"));
});

test.each(NAMES)("streamed arguments are JSON in the format of %s", async (name) => {
  const config = { max_position_embeddings: 4096, eos_token_id: null };
  const model = await open(checkpoint("llama-f32", { ...filesOf(name), "config.json": config }));
  const own = await openServer({ models: { caller: model } });
  const { choices } = await own.client.chat.completions
    .stream({
      ...base,
      ...{ tool_choice: { type: "function", function: { name: "weather" } }, parallel_tool_calls: false },
      ...{ reasoning_effort: "none", temperature: 2, seed: 1, n: 2, max_tokens: 400 },
    })
    .finalChatCompletion();
  const parsed = choices.flatMap(({ message }) =>
    message.tool_calls.map((call) => JSON.parse(call.function.arguments)),
  );
  expect(parsed).toEqual([{ city: expect.any(String) }, { city: expect.any(String) }]);
});

test("reasoning is apart from the content and its logprobs, and is counted", async () => {
  const request = { model: "thinker", messages: HI, logprobs: true };
  const { choices, usage } = await client.chat.completions.create(request);
  expect(choices[0].message).toMatchObject({ content: "It is four.", reasoning_content: "Two and two." });
  expect(choices[0].logprobs.content.map(({ token }) => token)).toEqual(THOUGHT.slice(-2));
  expect(usage.completion_tokens_details.reasoning_tokens).toBe(3);
  const thoughts = [];
  for await (const { choices } of await client.chat.completions.create({ ...request, stream: true })) {
    thoughts.push((choices[0].delta as { reasoning_content?: string }).reasoning_content);
  }
  expect(thoughts.filter(Boolean)).toEqual(["Two and", " two."]);
});

test("reasoning_effort is the template's own, or else a budget", async () => {
  const harmony = await open(checkpoint("llama-f32", { ...filesOf("harmony"), "config.json": { eos_token_id: null } }));
  const own = await openServer({ models: { harmony, thinker } });
  for (const [name, model, reasoning_effort, reasoning] of [
    ["harmony", harmony, "low", { effort: "low" }],
    ["thinker", thinker, "low", { maxTokens: 1024 }],
    ["thinker", thinker, "none", false],
  ] as const) {
    const spy = vi.spyOn(model, "stream");
    await own.client.chat.completions.create({ model: name, messages: HI, max_tokens: 2, reasoning_effort });
    expect(spy.mock.calls[0][1].reasoning).toEqual(reasoning);
    spy.mockRestore();
  }
});
