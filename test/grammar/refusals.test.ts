import { expect, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { checkConstraints, checkSchema, constraintIdentity, constraintRules } from "../../lib/grammar/index.js";
import { failure } from "../support.js";
import { formatOf, object } from "./support.js";

const times = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));

test.each<[object, string]>([
  ...["if", "contains", "dependentRequired", "dependencies", "unevaluatedProperties", "$dynamicRef", "maxlength"].map(
    (keyword): [object, string] => [{ [keyword]: {} }, `"${keyword}" in schema at #/properties/a cannot be enforced`],
  ),
  [{ type: "text" }, '"type" in schema at #/properties/a must be'],
  [{ minLength: -1 }, '"minLength" in schema at #/properties/a must be a whole number'],
  [{ required: true }, '"required" in schema at #/properties/a must be an array'],
  [{ items: 3 }, "schema at #/properties/a/items must be a schema"],
  [{ format: "phone" }, '"format" in schema at #/properties/a is "phone"'],
  [{ multipleOf: 0.01 }, '"multipleOf" in schema at #/properties/a'],
  [{ pattern: "(" }, '"pattern" in schema at #/properties/a is not a regular expression: Unterminated group'],
  [{ pattern: "(a)\\1" }, '"pattern" in schema at #/properties/a has a backreference, \\1'],
  [{ pattern: "(?<!a)b" }, '"pattern" in schema at #/properties/a has a lookbehind, (?<!a)'],
  [{ items: { type: "string" }, uniqueItems: true }, '"uniqueItems" in schema at #/properties/a'],
  [{ type: "object", minProperties: 2 }, '"minProperties" in schema at #/properties/a'],
  [{ oneOf: [{ type: "integer" }, { type: "number" }] }, '"oneOf" in schema at #/properties/a cannot be enforced'],
  [{ oneOf: [{ type: "string" }, { const: "x" }] }, "its schemas 0 and 1"],
  [{ type: "string", not: { const: "x" } }, '"not" in schema at #/properties/a cannot be enforced'],
  [{ $ref: "other.json#/a" }, '"$ref" in schema at #/properties/a is "other.json#/a"'],
  [{ $ref: "#/constructor" }, "not within the schema"],
  [{ $id: "inner", items: { $ref: "#" } }, 'within another "$id"'],
  [{ anyOf: [{ $ref: "#/properties/a" }] }, "schema at #/properties/a refers to itself"],
  [{ type: "integer", minimum: 0.2, maximum: 0.8 }, "No value can be written for schema at #/properties/a:"],
  [{ type: "string", enum: [1] }, "No value can be written for schema at #/properties/a:"],
  [{ $ref: "#" }, "requires itself without end"],
  [{ const: 1n }, '"const" in schema must be a JSON value'],
])("refuses %o", async (a, message) => {
  await expect(formatOf({ schema: object({ a }) })).rejects.toMatchObject(failure("INVALID_SCHEMA", message));
});

const cyclic: Record<string, unknown> = {};
cyclic.items = cyclic;
const chain = Object.fromEntries(times(5000, (i) => [`d${i}`, i < 4999 ? { $ref: `#/$defs/d${i + 1}` } : {}]));
const doubling = times(60, (i) => `r${i} ::= r${i + 1} r${i + 1}`).join("\n");

test.each<[string, object, string | RegExp]>([
  ["a schema that holds itself", { schema: cyclic }, "contains itself"],
  ["a long schema", { schema: { enum: times(200_000, String) } }, "longer than 1000000 characters"],
  ["a chain of references", { schema: { $ref: "#/$defs/d0", $defs: chain } }, "128 levels"],
  [
    "alternatives that multiply",
    { schema: { allOf: times(40, (i) => ({ anyOf: [{ minimum: i }, { maximum: i }] })) } },
    "10000 alternatives",
  ],
  [
    "3,000 optional keys",
    { schema: { properties: Object.fromEntries(times(3000, (i) => [`k${i}`, {}])) } },
    "passes over",
  ],
  ["a large remainder", { schema: { type: "integer", multipleOf: 999_983 } }, "limit of"],
  ["a zod type with no JSON", { schema: z.date() }, "Date cannot be represented"],
  ["a Standard Schema with no JSON Schema", { schema: mini.string() }, "cannot describe itself"],
  ["exponential states", { regex: /[ab]*a[ab]{30}/ }, "12000 states"],
  ["nested counts", { regex: /((a{1000}){1000}){1000}/ }, "12000 states"],
  ["a count of nothing", { regex: /(a?){1000000000}/ }, "steps of compiling"],
  ["too many masks", { regex: /.*a.{10}/u }, "limit of"],
  ["deep groups", { regex: `${"(".repeat(5000)}${")".repeat(5000)}` }, "128 levels"],
  ["stacked lookaheads", { regex: "(?=a|b)".repeat(2000) }, "128 levels"],
  ["a long regex", { regex: "a".repeat(20_001) }, "limit is 20000"],
  ["a class of strings", { regex: /[\q{ab}]/v }, "a class of strings"],
  ["a regex that nothing matches", { regex: /a^b/ }, "No text can match regex"],
  ["no root", { grammar: 'start ::= "a"' }, 'no rule named "root"'],
  ["a missing rule", { grammar: 'root ::= "a"\n  | b' }, '"b" is not defined in line 2'],
  ["a rule's temperature", { grammar: 'root ::= a\na[temperature=2] ::= "a"' }, "rules take no options) in line 2"],
  ["a macro", { grammar: 'root ::= Regex("a")' }, '"Regex" is not defined'],
  ["a lookahead in GBNF", { grammar: 'root ::= "a" (= "b")' }, "not GBNF"],
  ["an open string", { grammar: 'root ::= "a' }, "not closed"],
  ["a grammar without end", { grammar: 'root ::= "a" root' }, "No text can match grammar"],
  ["left recursion", { grammar: 'root ::= " "? root "a" | "b"' }, '"root" leads to left recursion'],
  ["boundless ambiguity", { grammar: "root ::= . root*" }, "too ambiguous"],
  ["deep GBNF", { grammar: `root ::= ${"(".repeat(100_000)}` }, "128 levels"],
  ["a huge count", { grammar: 'root ::= "a"{99999999999}' }, "1000000 at most"],
  ["too much text", { choices: times(10_000, (i) => `${i}`.padEnd(99, "x")) }, "passes over the vocabulary"],
])("refuses %s", async (_, constraint, message) => {
  await expect(formatOf(constraint)).rejects.toMatchObject(failure("INVALID_SCHEMA", message));
});

test("rules that double stay small", async () => {
  const format = await formatOf({ grammar: `root ::= r0\n${doubling}\nr60 ::= "a"` });
  expect(JSON.stringify(format).length).toBeLessThan(200_000);
});

test.each([
  { schema: "{}" },
  { schema: [] },
  { regex: 1 },
  { grammar: "" },
  { choices: [] },
  { choices: [1] },
  { choices: ["\ud800"] },
])("%j is an invalid argument", async (constraint) => {
  await expect(formatOf(constraint as object)).rejects.toMatchObject(
    failure("INVALID_ARGUMENT", Object.keys(constraint)[0] as string),
  );
});

test("only one constraint at a time", () => {
  expect(() => checkConstraints({ grammar: "x", choices: ["a"] })).toThrow(
    "grammar and choices cannot be used together",
  );
});

test("a schema is copied, with its keys in order", () => {
  const schema = { type: "object", properties: { z: {}, a: { title: undefined } } };
  const { json } = checkSchema(schema, "schema");
  schema.type = "string";
  expect(JSON.stringify(json)).toBe('{"type":"object","properties":{"z":{},"a":{}}}');
});

test("a Standard Schema transforms the value, or names its issues", async () => {
  const { validate } = checkSchema(
    z.object({
      a: z
        .string()
        .refine(async (a) => a !== "x", "not x")
        .transform(Number),
    }),
    "schema",
  );
  expect(await validate({ a: "7" })).toEqual({ a: 7 });
  await expect(validate({ a: "x" })).rejects.toMatchObject(failure("INVALID_OUTPUT", "a: not x"));
});

test("identities stay as checkpoint files hold them", () => {
  const constraints = [
    {},
    { schema: checkSchema({ type: "null" }, "") },
    { regex: constraintRules.regex(/a/i, "") },
    { grammar: "g" },
    { choices: ["a"] },
  ];
  expect(JSON.stringify(constraints.map(constraintIdentity))).toBe(
    '[null,{"schema":{"type":"null"}},{"regex":"a","flags":"i"},{"grammar":"g"},{"choices":["a"]}]',
  );
});
