import { expect, test } from "vitest";
import { z } from "zod";
import { STRING_FORMATS } from "../../lib/grammar/schema/formats.js";
import { seeded } from "../support.js";
import { PICKED, randomSchemas } from "./schemas.js";
import { formatOf, languageOf, object, parseFinite, validator, written } from "./support.js";

const { below } = seeded(1);

async function invalidSamples(schema: object, count: number, valid = validator(schema)) {
  const { sample } = await languageOf({ schema });
  const texts = Array.from({ length: count }, () => sample(below)).filter((text) => text !== undefined);
  expect(texts.length).toBeGreaterThan(count / 2);
  return texts.filter((text) => !valid(parseFinite(text)));
}

test.each(PICKED)("%s: allows its example, and only what Ajv takes", async (_, schema, example) => {
  expect(validator(schema)(example)).toBe(true);
  expect((await languageOf({ schema })).allows(written(example))).toBe(true);
  expect(await invalidSamples(schema, 200)).toEqual([]);
  if (schema instanceof z.ZodType)
    expect(await invalidSamples(schema, 200, (value) => schema.safeParse(value).success)).toEqual([]);
});

test("random schemas allow only what Ajv takes", async () => {
  for (const schema of randomSchemas(2, 100))
    expect(await invalidSamples(schema, 40), JSON.stringify(schema)).toEqual([]);
});

test.each([...STRING_FORMATS.keys()])("the format %s allows only what Ajv takes", async (format) => {
  expect(await invalidSamples({ type: "string", format }, 1000)).toEqual([]);
});

test("numbers are allowed exactly where Ajv takes them", async () => {
  const bounds = [-1000, -10.5, -1, -0.05, 0, 0.001, 0.3, 1, 9, 10, 99.9, 100, 1234];
  const values = [
    ...bounds,
    -1001,
    -11,
    -10.51,
    -10.49,
    -0.5,
    0.0009,
    0.25,
    0.31,
    5,
    15,
    30,
    60,
    99,
    101,
    1200,
    1235,
    1e9,
  ];
  for (let round = 0; round < 150; round++) {
    const at = below(bounds.length - 5);
    const schema = {
      type: below(2) ? "integer" : "number",
      ...[{}, { minimum: bounds[at] }, { exclusiveMinimum: bounds[at] }][below(3)],
      ...[{}, { maximum: bounds[at + 5] }, { exclusiveMaximum: bounds[at + 5] }][below(3)],
      ...(at < 4 && below(2) ? { multipleOf: [0.25, 1, 3, 30, 100][below(5)] } : {}),
    };
    const [{ allows }, valid] = [await languageOf({ schema }), validator(schema)];
    expect(
      values.filter((value) => allows(String(value))),
      JSON.stringify(schema),
    ).toEqual(values.filter((value) => valid(value)));
    expect(await invalidSamples(schema, 30, valid)).toEqual([]);
  }
});

test.each([
  { exclusiveMinimum: 5, maximum: 5.000000000000001 },
  { exclusiveMinimum: 0, maximum: 1e-30 },
  { minimum: 1e40 },
  { maximum: -1e40 },
  { minimum: -Number.MAX_VALUE, maximum: Number.MAX_VALUE },
  { exclusiveMinimum: 0 },
  { type: "integer", exclusiveMinimum: 2 ** 53 },
])("numbers keep to %j once they are rounded to floats", async (bounds) => {
  expect(await invalidSamples({ type: "number", ...bounds }, 300)).toEqual([]);
});

test.each([
  [0, 0],
  [3, 20],
  [0, 21],
  [25, 30],
  [5, 100],
  [64, 64],
  [40, Infinity],
])("strings and arrays of %d to %d are counted exactly", async (min, max) => {
  const maximum = max === Infinity ? undefined : max;
  const text = await languageOf({ schema: { type: "string", minLength: min, maxLength: maximum } });
  const list = await languageOf({ schema: { type: "array", items: { const: 1 }, minItems: min, maxItems: maximum } });
  const chars = ["a", '"', "😀", "\n", "\0", "\\"];
  for (let length = 0; length < 110; length++) {
    const fits = length >= min && length <= max;
    expect(text.allows(written(Array.from({ length }, (_, i) => chars[i % 6]).join(""))), `${length}`).toBe(fits);
    expect(list.allows(written(Array(length).fill(1))), `${length}`).toBe(fits);
  }
});

test("a pattern and a length hold together, far beyond the horizon of tokens", async () => {
  const { allows } = await languageOf({
    schema: { type: "string", pattern: "^[^<]*\\.$", minLength: 50, maxLength: 300 },
  });
  const texts = [48, 49, 299, 300]
    .map((length) => `${"\n".repeat(length)}.`)
    .concat("a".repeat(100), `<${".".repeat(99)}`);
  expect(texts.map((text) => allows(written(text)))).toEqual([false, true, true, false, false, false]);
});

test("the only whitespace is one space after a comma or a colon", async () => {
  const { allows } = await languageOf({ schema: {} });
  expect(
    ['{"a": [1, "\\u00e9\\ud83d\\ude00"], "b": -1.5e-7}', '{"a":1}', "[1,2]", "[ 1]", " 1", "1\n", "1e999"].map(allows),
  ).toEqual([true, ...Array(6).fill(false)]);
});

test("a further key never stands for a listed one", async () => {
  const { allows } = await languageOf({
    schema: object({ id: { type: "integer" } }, { additionalProperties: { type: "string" } }),
  });
  expect(["ids", "id", "\\u0069d"].map((key) => allows(`{"id": 1, "${key}": ""}`))).toEqual([true, false, false]);
});

test("an optional part that cannot be finished is not offered", async () => {
  const schema = { properties: { a: object({ b: { type: "string", minLength: 2, maxLength: 1 } }) } };
  expect(JSON.stringify(await formatOf({ schema }))).not.toContain("a: ");
  expect((await languageOf({ schema })).allows("{}")).toBe(true);
});

test("large counts make small grammars", async () => {
  const schema = { type: "array", minItems: 5000, maxItems: 10_000, items: { type: "string", maxLength: 100_000 } };
  expect(JSON.stringify(await formatOf({ schema })).length).toBeLessThan(20_000);
});
