import { expect, test } from "vitest";
import type { EncodeOptions, Prompt } from "../../lib/text/index.js";
import { codecOf, parse, shapeOf, summary, templateOf, tools } from "./support.js";

/** As in Granite 3.3, the switch only adds an instruction, and tools or a system message displace that. */
const TEMPLATE = `{% if thinking and not tools and messages[0].role != "system" %}
Use <think></think>, then <response></response>.{% endif %}${templateOf("granite")}`;
const CALL = '<|tool_call|>[{"name": "now", "arguments": {}}]';
const now = [{ name: "now", parameters: { type: "object" } }];

test.each([
  ["<think>Hm</think><response>Four.</response>", "Four.", 0],
  ["<think>Hm</think>\n<response>\nFour.\n</response>\n", "Four.", 0],
  ["<think>Hm</think><response>Cut sh", "Cut sh", 0],
  ["<think>Hm</think><response><response> 1 </response>\nis XML.</response>", "<response> 1 </response>\nis XML.", 0],
  ["<think>Hm</think>Use <response>1</response>", "Use <response>1</response>", 0],
  ["<response>Without a thought</response>", "<response>Without a thought</response>", 0],
  [`<think>Hm</think><response>Wait.</response>\n${CALL}`, "Wait.", 1],
  [`<think>Hm</think><response>${CALL}`, "", 1],
])("%j gives %j, wherever it is cut", async (reply, text, calls) => {
  const { dialect } = await codecOf("granite", TEMPLATE);
  const cuts = [[...reply], ...Array.from(reply, (_, at) => [reply.slice(0, at), reply.slice(at)])];
  for (const offered of calls ? [now] : [now, []]) {
    for (const chunks of cuts) {
      expect(summary(parse(dialect, shapeOf({ tools: offered }), chunks))).toMatchObject({
        text,
        calls: { length: calls },
      });
    }
  }
});

test("the frame is text in a constrained answer, and to other models", async () => {
  const text = "<response>1</response>";
  const reply = [`<think>Hm</think>\n\n${text}`];
  const framing = (await codecOf("granite", TEMPLATE)).dialect;
  expect(summary(parse(framing, shapeOf({ answer: { type: "any_text" } }), reply)).text).toBe(text);
  expect(summary(parse((await codecOf("hermes")).dialect, shapeOf(), reply)).text).toBe(text);
});

test("where the template's switch does nothing, the prompt opens the reasoning", async () => {
  const codec = await codecOf("granite", TEMPLATE);
  const opening = async (prompt: Prompt, options: EncodeOptions) =>
    codec.opening(await codec.encode(prompt, options), prompt, options);
  const reasoning = { enabled: true };
  const instructed: Prompt = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Hi" },
  ];
  expect(await opening("Hi", { reasoning })).toBe("undecided");
  expect(await opening("Hi", { reasoning, tools })).toBe("reasoning");
  expect(await opening(instructed, { reasoning })).toBe("reasoning");
  expect(await opening(instructed, {})).toBe("undecided");
  const answered: Prompt = [
    ...instructed,
    { role: "assistant", content: "", toolCalls: [{ id: "a", name: "now", arguments: {} }] },
    { role: "tool", content: "Noon", toolCallId: "a" },
  ];
  expect(await opening(answered, { reasoning, tools: now })).toBe("undecided");
});
