import { expect, test } from "vitest";
import {
  type ArgumentSyntax,
  argumentsFormat,
  checkSchema,
  type JsonSchema,
  readQuoted,
  readTagged,
} from "../../lib/grammar/index.js";
import { failure, seeded } from "../support.js";
import { interpret } from "./ebnf.js";
import { PICKED, randomSchemas } from "./schemas.js";
import { object, validator } from "./support.js";

const QUOTE = '<|"|>';
const tagged: ArgumentSyntax = { kind: "tagged", before: (name) => `<key>${name}</key>`, after: "</value>\n" };
const quoted: ArgumentSyntax = { kind: "quoted", quote: QUOTE };
const languageOf = async (schema: JsonSchema, syntax: ArgumentSyntax) =>
  interpret(await argumentsFormat(schema, syntax, "the tool"));

function readAllTagged(schema: JsonSchema, text: string) {
  const pairs = text
    .split("</value>\n")
    .slice(0, -1)
    .map((part) => /^<key>(.*?)<\/key>(.*)$/s.exec(part) as string[]);
  return Object.fromEntries(pairs.map(([, name = "", value = ""]) => [name, readTagged(schema, name, value)]));
}

test("a nullable string keeps text that looks like something else", () => {
  const nullable = [
    { type: ["string", "null"] },
    { anyOf: [{ type: "string" }, { type: "null" }] },
    { $ref: "#/$defs/text" },
  ];
  for (const a of nullable) {
    const schema = object({ a }, { $defs: { text: nullable[0] } });
    const texts = ["2031-02-03", "007", "true", "7", '"a"', "[1]", " null"];
    expect([...texts, "null"].map((text) => readTagged(schema, "a", text))).toEqual([...texts, null]);
  }
});

test.each([
  [{ type: "integer" }, "7", 7],
  [{ type: "boolean" }, "true", true],
  [{ type: "array" }, '[1, "a"]', [1, "a"]],
  [{ type: ["string", "integer"] }, "7", 7],
  [{ type: ["string", "integer"] }, "7.5", "7.5"],
  [{ type: ["string", "integer"] }, "12345678901234567890", "12345678901234567890"],
  [{ type: ["string", "integer"], maximum: 5 }, "7", "7"],
  [{ type: ["string", "number"] }, "1e999", "1e999"],
  [{ enum: ["1", 2] }, "1", "1"],
])("under %j, %s is read by its type", (a, text, value) => {
  expect(readTagged(object({ a }), "a", text)).toEqual(value);
});

test("a schema is read once for all its arguments", () => {
  let reads = 0;
  const schema = new Proxy(object({ a: { type: "integer" }, b: { type: "string" } }), {
    get: (target, key) => ++reads && Reflect.get(target, key),
  });
  expect(readTagged(schema, "a", "7")).toBe(7);
  expect(reads).toBeGreaterThan(0);
  reads = 0;
  expect(readTagged(schema, "b", "7")).toBe("7");
  expect(reads).toBe(0);
});

test("quoted arguments are read without escapes", () => {
  const text = `{a:${QUOTE}"\\n{,}:${QUOTE},b c:[1,{__proto__:null},${QUOTE}${QUOTE}],${QUOTE}x:y${QUOTE}:{}}`;
  expect(JSON.stringify(readQuoted(text, QUOTE))).toBe(
    String.raw`{"a":"\"\\n{,}:","b c":[1,{"__proto__":null},""],"x:y":{}}`,
  );
  for (const bad of [`{a:${QUOTE}x}`, "{a:1", "{a}"]) expect(() => readQuoted(bad, QUOTE)).toThrow("malformed");
});

const inner = [
  ...[{}, { type: "string" }, { type: "string", minLength: 2 }, { type: "string", minLength: 1, maxLength: 5000 }],
  ...[
    { items: { type: "string" } },
    { enum: ["a</value>\n", `a${QUOTE}`, ["</value>\n"], "b"] },
    { type: ["string", "number", "null"] },
  ],
];
const schemas = [
  ...inner.map((a) => object({ a, "b:c": { type: "boolean" } })),
  { type: "object" },
  ...PICKED.map(([, schema]) => checkSchema(schema, "").json).filter(({ type }) => type === "object"),
  ...randomSchemas(4, 40).map(({ $defs, ...a }: JsonSchema) => object({ a, b: { $ref: "#/$defs/shared" } }, { $defs })),
] as JsonSchema[];

test.each([
  ["tagged", tagged, readAllTagged],
  ["quoted", quoted, (_: JsonSchema, text: string) => readQuoted(text, QUOTE)],
])("whatever the %s grammar allows reads back as valid", async (_, syntax, read) => {
  const { below } = seeded(5);
  const pieces = ["a", "7", " ", "\n", "null", "</", "value>", "<|", '"|>', "{", "😀"];
  for (const schema of schemas) {
    const [{ sample }, valid] = [await languageOf(schema, syntax), validator(schema)];
    const texts = Array.from({ length: 25 }, () => sample(below, pieces)).filter((text) => text !== undefined);
    expect(texts.length).toBeGreaterThan(10);
    expect(
      texts.filter((text) => !valid(read(schema, text))),
      JSON.stringify(schema),
    ).toEqual([]);
  }
});

test("a bare string may hold markup, but not its own end", async () => {
  for (const rest of [{}, { minLength: 1 }, { maxLength: 100_000 }]) {
    const { allows } = await languageOf(object({ a: { type: "string", ...rest } }), tagged);
    const texts = ['<b>"x"\\</b>\n', "x</value>\ny"];
    expect(texts.map((text) => allows(`<key>a</key>${text}</value>\n`))).toEqual([true, false]);
  }
});

test.each([
  [{ type: "string" }, "the tool must describe an object"],
  [{ const: { a: 1 } }, '"enum" or "const" at the top of the tool'],
  [
    { anyOf: [object({ a: { type: "string" }, b: {} }), object({ a: { type: "integer" } })] },
    'The argument "a" of the tool',
  ],
  [object({ a: { if: {} } }), '"if" in the tool at #/properties/a'],
])("refuses %j", async (schema, message) => {
  await expect(languageOf(schema, tagged)).rejects.toMatchObject(failure("INVALID_SCHEMA", message));
});
