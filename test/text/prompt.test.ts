import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { checkOptions } from "../../lib/checks.js";
import { checkMessages, checkPrompt, type PromptOptions, promptRules } from "../../lib/text/index.js";

const user = { role: "user", content: "Hi" };
const call = { id: "a", name: "f", arguments: {} };
const calling = (...toolCalls: unknown[]) => ({ role: "assistant", content: "", toolCalls });
const failure = (code: string, text: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });
const checkArgs = (templateArgs: unknown) => checkOptions({ templateArgs }, promptRules, "generate").templateArgs;

test("prompts are copied, from another realm too", () => {
  const ids = runInNewContext("Uint32Array.of(1, 2)");
  const messages = runInNewContext('[{ role: "user", content: [{ type: "text", text: "a" }], toolCalls: undefined }]');
  const copies = [checkPrompt(ids, {}), checkPrompt(messages, {})];
  ids[0] = 9;
  messages[0].content[0].text = "b";
  expect(copies).toStrictEqual([Uint32Array.of(1, 2), [{ role: "user", content: [{ type: "text", text: "a" }] }]]);
  expect(checkMessages([], "messages")).toEqual([]);
});

test.each<[string, unknown, PromptOptions?]>([
  ["prompt must be", 5],
  ["Uint32Array of token ids", [1, 2]],
  ["Uint32Array of token ids", Int32Array.of(1)],
  ["empty", []],
  ["empty", new Uint32Array()],
  ["prompt[0].role", [{ role: "robot", content: "" }]],
  ["prompt[1] must be an object", [user, null]],
  ["prompt[0].content", [{ role: "user" }]],
  ["prompt[0].content[0].text", [{ role: "user", content: [{ type: "text" }] }]],
  ["prompt[0].reasoning", [{ ...user, reasoning: 1 }]],
  ['no field "name"', [{ ...user, name: "Ada" }]],
  ['must be "assistant"', [{ ...user, toolCalls: [call] }]],
  ['must be "tool"', [{ ...user, toolCallId: "a" }]],
  ["toolCalls[0].arguments must be an object", [calling({ ...call, arguments: "{}" })]],
  ["toolCalls[0].arguments.day", [calling({ ...call, arguments: { day: new Date() } })]],
  ['no field "function"', [calling({ id: "a", function: call })]],
  ["cannot be continued", [calling(call)], { continue: true }],
  [
    "limit is 16777216",
    Array(1000).fill(calling(...Array(1000).fill({ ...call, arguments: { a: "a".repeat(2 ** 20) } }))),
  ],
  ["cannot take messages", [user], { raw: true }],
  ["end with an assistant", [user], { continue: true }],
  ["end with an assistant", "Hi", { continue: true }],
  ["templateArgs", "Hi", { raw: true, templateArgs: {} }],
  ["templateArgs", Uint32Array.of(1), { templateArgs: {} }],
  ["limit is 16777216", "a".repeat(2 ** 24 + 1)],
  ["limit is 16777216", Array(3).fill({ role: "user", content: "a".repeat(2 ** 23) })],
  ["at most 10000", Array(10_001).fill(user)],
])("refused: %s", (text, prompt, options = {}) => {
  expect(() => checkPrompt(prompt, options)).toThrow(failure("INVALID_ARGUMENT", text));
});

test("templateArgs are deep copies of JSON values", () => {
  const args = { list: [{ a: 1, b: undefined }], none: null };
  const copy = checkArgs(args);
  args.list[0].a = 2;
  expect(copy).toStrictEqual({ list: [{ a: 1 }], none: null });

  const cycle: unknown[] = [];
  cycle.push(cycle);
  expect(() => checkArgs({ cycle })).toThrow(failure("INVALID_ARGUMENT", "contains itself"));
  expect(() => checkArgs({ a: [new Date()] })).toThrow(failure("INVALID_ARGUMENT", "templateArgs.a[0]"));
  expect(() => checkArgs({ messages: [] })).toThrow(failure("INVALID_ARGUMENT", "messages"));
});
