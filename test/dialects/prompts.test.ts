import { describe, expect, test } from "vitest";
import type { EncodeOptions, Message } from "../../lib/text/index.js";
import { failure } from "../support.js";
import { readFixture } from "../text/support.js";
import { codecOf, expected, NAMES, templateOf, tools } from "./support.js";

const question: Message = { role: "user", content: "Weather?" };
const calling: Message = {
  role: "assistant",
  content: "Looking.",
  reasoning: "Hm.",
  toolCalls: [
    { id: "call_1", name: "get_weather", arguments: { zone: "Oslo" } },
    { id: "call_2", name: "get", arguments: {} },
  ],
};
const results: Message[] = [
  { role: "tool", content: "Noon", toolCallId: "call_2" },
  { role: "tool", content: "Sunny" },
];
const round = [question, calling, ...results];

async function render(name: string, messages: Message[], options: EncodeOptions = {}, template?: unknown) {
  const codec = await codecOf(name, template);
  return codec.decode(await codec.encode(messages, options));
}

describe.each(NAMES)("%s", (name) => {
  const family = expected.families[name];

  test("is recognised", async () => expect((await codecOf(name)).dialect.calls.name).toBe(name));

  test.skipIf(name === "generic")("tools, calls and results are rendered as by transformers", async () => {
    expect(await render(name, [question], { tools })).toBe(family.offer);
    const history: Message[] = [question, { role: "assistant", ...expected.replies.call }, results[1]];
    if (family.history) expect(await render(name, history, { tools })).toBe(family.history);
  });

  test("every call and result reaches the model, with tools on offer or not", async () => {
    const bare = tools.map(({ description: _, ...tool }) => tool);
    for (const options of [{ tools: bare }, {}]) {
      const text = await render(name, [{ role: "system", content: "Be brief." }, ...round], options);
      for (const part of ["Be brief.", "Oslo", "Noon", "Sunny"]) expect(text).toContain(part);
    }
  });

  test("descriptions, arguments and results add no control token", async () => {
    const codec = await codecOf(name);
    const controlsWith = async (text: string) => {
      const parameters = { type: "object", properties: { [text]: { type: "string", description: text } } };
      const toolCalls = [{ id: text, name: "f", arguments: { [text]: text } }];
      const messages: Message[] = [
        question,
        { role: "assistant", content: "", toolCalls },
        { role: "tool", content: text },
      ];
      const ids = await codec.encode(messages, { tools: [{ name: "f", description: text, parameters }] });
      return Array.from(ids, (id) => codec.decode([id])).filter((token) => family.controls.includes(token));
    };
    expect(await controlsWith(family.controls.join(""))).toEqual(await controlsWith("x"));
  });

  test("the grammar's vocabulary is the decoder's, with markers and without stop tokens", async () => {
    const codec = await codecOf(name);
    const { bytes, offsets } = codec.vocabulary();
    const { calls, reasoning } = codec.dialect;
    const markers = [...calls.markers, ...(reasoning?.markers ?? [])];
    for (const token of [...family.controls, ...family.added, "a"]) {
      const [id] = await codec.encode(token, { raw: true });
      const shown = !family.controls.includes(token) || markers.includes(token) ? token : "";
      expect(Buffer.from(bytes.subarray(offsets[id], offsets[id + 1])).toString()).toBe(shown);
      expect(codec.decoder("text", { markers: true }).push(id)).toBe(shown);
      expect(codec.decoder("text").push(id)).toBe(family.controls.includes(token) ? "" : token);
    }
  });
});

test("a template that ignores calls gets them as content, with real markers", async () => {
  const codec = await codecOf("granite");
  const ids = await codec.encode(round, { tools });
  expect(codec.decode(ids)).toContain(
    'Looking.\n<|tool_call|>[{"name": "get_weather", "arguments": {"zone": "Oslo"}}, {"name": "get", "arguments": {}}]<|end',
  );
  expect(codec.decode(ids)).toContain("tool_response<|end_of_role|>Noon");
  expect(ids.filter((id) => codec.decode([id]) === "<|tool_call|>")).toHaveLength(2);
});

test("a template with one call a turn gets each call and then its own result", async () => {
  expect(await render("llama3", round)).toMatch(/"get_weather".*Sunny.*"get".*Noon/s);
});

test("Gemma 4's first templates get results inside the message with the calls", async () => {
  const template = templateOf("gemma4").replace(/\{% if m.tool_call_id.*/, "{{ m.tool_responses }}");
  expect(await render("gemma4", round, { tools }, template)).toMatch(
    /Looking.*<tool_call\|>\[\{'name': 'get', 'response': 'Noon'\}, \{'name': 'get_weather', 'response': 'Sunny'\}\]/s,
  );
});

test("of named templates, tool_use is for tools, and the default still shows past calls", async () => {
  const named = { default: templateOf("generic"), tool_use: templateOf("hermes") };
  expect(await render("hermes", [question], { tools }, named)).toBe(expected.families.hermes.offer);
  expect(await render("hermes", round, {}, named)).toContain('{"zone": "Oslo"}');
});

describe("the generic format", () => {
  const instructions = `You can call these tools:
{"name": "get", "description": "The time", "parameters": {"type": "object", "properties": {}}}

If no tool helps, answer in plain words. To use a tool, reply with only this, and wait for its result:
<tool_call>
{"name": "TOOL_NAME", "arguments": {"ARGUMENT_NAME": "VALUE"}}
</tool_call>`;
  const options = { tools: tools.slice(1) };

  test("follows the system message, and gives results as one user's turn", async () => {
    const text = await render("generic", [{ role: "system", content: "Be brief." }, ...round, question], options);
    expect(text).toContain(`system\nBe brief.\n\n${instructions}<|im_end|>`);
    expect(text).toContain(
      "user\nget returned: Noon\nget_weather returned: Sunny\n\nNow answer in plain words, unless you need another tool.\n\nWeather?<|im_end|>",
    );
  });

  test("leads the first user's turn where the system role is refused", async () => {
    const template = readFixture("gemma2", "tokenizer_config.json").chat_template;
    expect(await render("generic", round, options, template)).toContain(`user\n${instructions}\n\nWeather?`);
  });

  test("leaves a tool message alone in a chat without calls", async () => {
    expect(await render("generic", [question, results[1]])).toContain("tool\nSunny<|im_end|>");
  });
});

test("tools cannot be given twice", async () => {
  const twice = render("hermes", [question], { tools, templateArgs: { tools: [] } });
  await expect(twice).rejects.toMatchObject(failure("INVALID_ARGUMENT", "templateArgs.tools"));
});
