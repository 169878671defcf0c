import { expect, test } from "vitest";
import { share } from "../model/support.js";
import { SMOLLM } from "../support.js";
import { PICKED, randomSchemas } from "./schemas.js";
import { object, parseFinite, validator } from "./support.js";

const model = await share(SMOLLM, { quantize: 8, maxConcurrency: 32 });
const PROMPT = "Make up a short example, as JSON.";

test("200 varied schemas at temperature 1: every answer that is not cut short is valid", {
  timeout: 300_000,
}, async () => {
  const schemas = [...PICKED.map(([, schema]) => schema), ...randomSchemas(7, 200 - PICKED.length)];
  const replies = await Promise.all(
    schemas.map((schema, seed) => model.generate(PROMPT, { schema, seed, temperature: 1, maxTokens: 128 })),
  );
  const finished = replies.flatMap((reply, i) =>
    reply.finishReason === "length" ? [] : [{ schema: schemas[i], text: reply.text }],
  );
  expect(finished.filter(({ schema, text }) => !validator(schema)(parseFinite(text)))).toEqual([]);
  expect(finished.length).toBeGreaterThan(180);
});

test.each([
  { schema: { type: "string", minLength: 70, maxLength: 75 } },
  { schema: { type: "string", maxLength: 130 } },
  { schema: { type: "string", pattern: "^[a-z ]+\\.$", minLength: 60, maxLength: 90 } },
  { regex: /[a-z ]{60,90}/ },
  { grammar: 'root ::= [a-z ]{60,90} "." nested\nnested ::= "(" nested ")" |' },
])("long tokens keep to the count of %o, where positions share masks", async (constraint) => {
  const words = await model.tokenize(" international understanding characteristics", { raw: true });
  const logitBias = Object.fromEntries(Array.from(words, (token) => [token, 30]));
  const fits = constraint.schema
    ? (text: string) => validator(constraint.schema)(JSON.parse(text))
    : (text: string) => /^[a-z ]{60,90}(\.[()]*)?$/.test(text);
  const replies = await Promise.all(
    [1, 2, 3, 4].map((seed) => model.generate(PROMPT, { ...constraint, logitBias, seed, temperature: 1 })),
  );
  for (const { text } of replies)
    expect([text, fits(text), text.length >= 60]).toEqual([expect.stringContaining(" "), true, true]);
});

test.each([0, 1])("filling changes no token at temperature %d", async (temperature) => {
  const schema = object({
    full_name: { type: "string", maxLength: 20 },
    favourite_colour: { enum: ["ultramarine blue", "vermilion red"] },
    years_of_experience: { type: "integer", minimum: 0, maximum: 60 },
  });
  const run = (fill: boolean | undefined) =>
    Promise.all([1, 2, 3, 4].map((seed) => model.generate(PROMPT, { schema, seed, temperature, fill })));
  const [filled, sampled] = [await run(undefined), await run(false)];
  expect(filled.every(({ usage }) => Number(usage.filledTokens) > 0)).toBe(true);
  expect(filled.map(({ tokens }) => tokens)).toEqual(sampled.map(({ tokens }) => tokens));
});
