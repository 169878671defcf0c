import { describe, expect, test } from "vitest";
import { PLAIN, ReplyParser, type ReplyShape } from "../../lib/dialects/index.js";
import { seeded } from "../support.js";
import { codecOf, expected, NAMES, parse, shapeOf, summary, tools } from "./support.js";

const ANY: ReplyShape["answer"] = { type: "any_text" };

/** Templates that ignore calls have no reply with one, so theirs are made from the like of another family. */
function repliesOf(name: string): [string, string][] {
  const { families } = expected;
  const own = Object.entries(families[name].replies);
  const like = { granite: "mistral-list", generic: "hermes" }[name];
  const borrowed = like ? ["call", "two calls"] : [];
  const respelled = (title: string) => families[like].replies[title].replace("[TOOL_CALLS]", "<|tool_call|>");
  return [...own, ...borrowed.map((title): [string, string] => [title, respelled(title)])];
}

async function setUp(name: string, fields: Partial<ReplyShape> = {}) {
  const codec = await codecOf(name);
  const options = { tools, reasoning: { enabled: !!codec.dialect.reasoning } };
  const opening = codec.opening(await codec.encode("Weather?", options), "Weather?", options);
  return { codec, dialect: codec.dialect, shape: shapeOf({ opening, ...fields }) };
}

describe.each(NAMES)("%s", (name) => {
  test.each(repliesOf(name))("what the template writes is read back from its tokens: %s", async (title, text) => {
    const { codec, dialect, shape } = await setUp(name);
    const { content, reasoning = "", toolCalls = [] } = expected.replies[title];
    const decoder = codec.decoder("continuation", { markers: true });
    const pieces = parse(dialect, shape, Array.from(await codec.encode(text, { raw: true }), decoder.push));
    expect(summary(pieces)).toEqual({ text: content, reasoning, calls: toolCalls.map((c) => [c.name, c.arguments]) });
    const inputs = pieces.flatMap((p) => (p.type === "tool-input" ? [[p.index, p.name, JSON.parse(p.text)]] : []));
    expect(inputs).toEqual(toolCalls.map((call, index) => [index, call.name, call.arguments]));
  });

  test("a reply gives the same pieces wherever it is cut, however it was damaged", async () => {
    const { dialect, shape } = await setUp(name);
    const random = seeded(NAMES.indexOf(name));
    const markers = [...dialect.calls.markers, ...(dialect.reasoning?.markers ?? [])];
    const noise = [...markers, ...markers.map((marker) => marker.slice(0, 3)), "\n", " ", "a", '"', "}", "\\", "👍"];
    const outcome = (fields: Partial<ReplyShape>, chunks: string[]) => {
      try {
        return JSON.stringify(parse(dialect, { ...shape, ...fields }, chunks));
      } catch (error) {
        return error.code;
      }
    };
    const check = (fields: Partial<ReplyShape>, text: string) => {
      const cuts = text.split("").map((_, at) => [text.slice(0, at), text.slice(at)]);
      expect([...new Set([text.split(""), ...cuts].map((chunks) => outcome(fields, chunks)))], text).toHaveLength(1);
    };
    const damage = (text: string) => {
      const at = random.below(text.length + 1);
      return text.slice(0, at) + random.text(noise, 3) + text.slice(at);
    };
    const shapes = [{}, { answer: ANY }, { tools: [] }, { toolChoice: "required" as const }];
    for (const [, reply] of repliesOf(name)) {
      for (const fields of reply.length < 150 ? shapes : [{}]) {
        check(fields, reply);
        check(fields, damage(reply));
      }
    }
  });

  test("a call that is cut short is no call, and leaves no frame in the text", async () => {
    const { dialect, shape } = await setUp(name);
    const text = new Map(repliesOf(name)).get("call");
    const opened = text.indexOf("zone");
    for (let length = 0; length < text.length - dialect.calls.close.length; length++) {
      const result = summary(parse(dialect, shape, [text.slice(0, length)]));
      expect(result.calls).toEqual([]);
      if (length >= opened) expect(result.text).toBe("");
    }
  });

  test("time is linear in long text, whitespace and arguments", async () => {
    const { dialect, shape } = await setUp(name);
    const replies = new Map(repliesOf(name));
    const long = `${"<".repeat(50_000)}${" ".repeat(50_000)}x`;
    const start = performance.now();
    const call = summary(parse(dialect, shape, replies.get("call").replace("{c}", long)));
    const answer = summary(parse(dialect, shape, replies.get("answer").replace("mild", long)));
    expect(performance.now() - start).toBeLessThan(3000);
    expect(call.calls).toMatchObject([["get_weather", { zone: expect.stringContaining(long) }]]);
    expect(answer.text).toContain(long);
  });
});

const CALL = '<tool_call>\n{"name": "get", "arguments": {"a": "</tool_call></think>"}}\n</tool_call>';
const GET = [["get", { a: "</tool_call></think>" }]];
const LLAMA_CALL = '{"name": "get", "parameters": {}}';

test.each<[string, string, Partial<ReplyShape>, string, object]>([
  ["markers in a JSON string", "hermes", {}, CALL, { calls: GET }],
  ["text before a call", "hermes", {}, `Let me see.\n\n${CALL}`, { text: "Let me see.", calls: GET }],
  ["any newlines between calls", "hermes", {}, `${CALL}${CALL}\n${CALL}\n`, { calls: [...GET, ...GET, ...GET] }],
  ["no tools", "hermes", { tools: [] }, "Use <tool_call> ", { text: "Use <tool_call> " }],
  ["a stray marker", "hermes", {}, "a</think>b", { text: "ab" }],
  ["an unfinished marker", "hermes", {}, "a <tool", { text: "a <tool" }],
  ["unfinished reasoning", "hermes", { opening: "reasoning" }, "Hm", { reasoning: "Hm" }],
  ["an indented answer", "hermes", { opening: "reasoning" }, "</think>\n\n  a", { text: "  a" }],
  ["a continued answer", "hermes", { opening: "answer" }, "\n a", { text: "\n a" }],
  [
    "a constrained answer",
    "hermes",
    { answer: ANY },
    `<think>a</think>\n\n\n${CALL} `,
    { reasoning: "a", text: `\n${CALL} ` },
  ],
  ["a constrained space", "hermes", { answer: ANY }, " ", { text: " " }],
  ["a call instead of the answer", "hermes", { answer: ANY }, CALL, { calls: GET }],
  ["other JSON", "llama3", {}, '{"name": "Ada"}', { text: '{"name": "Ada"}' }],
  ["a tagged call", "llama3", {}, `<|python_tag|>${LLAMA_CALL}`, { calls: [["get", {}]] }],
  ["a C++ header", "minicpm", {}, "#include <functional>", { text: "#include <functional>" }],
  ["the plain spelling", "granite", {}, '<tool_call>[{"name": "get", "arguments": {}}]', { calls: [["get", {}]] }],
  [
    "a remark before a call",
    "harmony",
    {},
    "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary to=functions.get <|constrain|>json<|message|>{}",
    { text: "Wait.", calls: [["get", {}]] },
  ],
  [
    "a recipient in text",
    "harmony",
    {},
    "<|channel|>final<|message|>a to=functions.get",
    { text: "a to=functions.get" },
  ],
])("%s, in %s", async (_, name, fields, text, result) => {
  const { dialect } = await codecOf(name);
  expect(summary(parse(dialect, shapeOf(fields), text))).toEqual({ text: "", reasoning: "", calls: [], ...result });
});

test("reasoning and arguments stream, and `reasoning` follows the markers", async () => {
  const parser = new ReplyParser((await codecOf("hermes")).dialect, shapeOf());
  const steps = ["<think>", "\nHm", "\n", "</think>", '\n\n<tool_call>\n{"name": "get", "arguments": {"a'];
  expect(steps.map((text) => [parser.push(text), parser.reasoning])).toEqual([
    [[], true],
    [[{ type: "reasoning", text: "Hm" }], true],
    [[], true],
    [[], false],
    [[{ type: "tool-input", index: 0, name: "get", text: '{"a' }], false],
  ]);
});

test("a tagged string streams as JSON", async () => {
  const parser = new ReplyParser((await codecOf("glm")).dialect, shapeOf());
  const pieces = parser.push('<tool_call>get_weather<arg_key>zone</arg_key><arg_value>the "x"\n');
  expect(pieces).toEqual([{ type: "tool-input", index: 0, name: "get_weather", text: '{"zone": "the \\"x\\"\\n' }]);
});

test("with no reasoning and no tools, nothing is held or changed", async () => {
  for (const dialect of [PLAIN, (await codecOf("granite")).dialect]) {
    const parser = new ReplyParser(dialect, shapeOf({ opening: "answer", tools: [] }));
    for (const text of [" ", "<", "<think>", "<tool_call>", "\n"])
      expect(parser.push(text)).toEqual([{ type: "text", text }]);
    expect(parser.end()).toEqual([]);
  }
});
