import { expect, test } from "vitest";
import { z } from "zod";
import { checkpoint, share } from "../model/support.js";
import { failure } from "../support.js";
import { PICKED, randomSchemas } from "./schemas.js";
import { object, parseFinite, validator } from "./support.js";

// Its weights are random, and at this temperature it picks among the allowed bytes about evenly.
const model = await share(checkpoint("llama-f32"));
const RANDOM = { temperature: 100, maxTokens: 600 };
const idOf = async (text: string) => (await model.tokenize(text, { raw: true })).at(-1) as number;

test("whatever a random model finishes is valid", async () => {
  const schemas = [...PICKED.map(([, schema]) => schema), ...randomSchemas(6, 60)];
  let finished = 0;
  for (const schema of schemas) {
    const valid = validator(schema);
    const replies = await Promise.all([1, 2, 3, 4].map((seed) => model.generate("a", { ...RANDOM, schema, seed })));
    for (const { text, finishReason } of replies) {
      if (finishReason === "length") continue;
      expect(valid(parseFinite(text)), text).toBe(true);
      finished++;
    }
  }
  expect(finished).toBeGreaterThan(schemas.length * 4 * 0.9);
});

test("a bounded string holds escapes, and counts them as one character each", async () => {
  const schema = { type: "string", maxLength: 30 };
  const logitBias = { [await idOf("\\")]: 100 };
  expect((await model.generate("a", { schema, logitBias, temperature: 0 })).text).toBe(`"${"\\\\".repeat(30)}"`);

  const pattern = '^say "hi"\\n😀+$';
  const reply = await model.generate("a", { ...RANDOM, schema: { ...schema, minLength: 30, pattern } });
  expect(reply.object).toBe(`say "hi"\n${"😀".repeat(21)}`);
});

test("a pattern is enforced, or refused by name before anything is generated", async () => {
  const pattern = "^(?=.*\\d)(?=.*[A-Z])(?!.*_)\\w{4}$";
  for (let seed = 0; seed < 20; seed++) {
    const reply = await model.generate("a", { ...RANDOM, seed, schema: object({ code: { pattern } }) });
    expect(reply.object).toEqual({ code: expect.stringMatching(pattern) });
  }
  const events: unknown[] = [];
  const read = async () => {
    for await (const event of model.stream("a", { schema: object({ code: { pattern: "(?<=a)b" } }) }))
      events.push(event);
  };
  await expect(read()).rejects.toMatchObject(failure("INVALID_SCHEMA", '"pattern" in schema at #/properties/code'));
  expect(events).toEqual([]);
});

test("a regex, a grammar and choices each bind the whole answer", async () => {
  const choices = ["a", "ab", 'x "y"\n', "é😀\0"];
  const texts = (options: object) =>
    Promise.all(
      Array.from({ length: 40 }, async (_, seed) => (await model.generate("a", { ...RANDOM, ...options, seed })).text),
    );
  expect(new Set(await texts({ choices }))).toEqual(new Set(choices));
  for (const text of await texts({ regex: /\p{Lu}k[^\0-\x7f]{1,3}/iu }))
    expect(text).toMatch(/^\p{Lu}k[^\0-\x7f\ufffd]{1,3}$/iu);
  for (const text of await texts({ grammar: 'root ::= [1-9] | "[" root ("," root)? "]"' })) {
    expect(String([JSON.parse(text)].flat(Infinity))).toMatch(/^\d(,\d)*$/);
  }
});

test("a Standard Schema types the object, and has the last word", async () => {
  const digit = z.int().min(1).max(9);
  const reply = await model.generate("a", { schema: z.object({ n: digit.transform(String) }) });
  expect(reply.object?.n.length).toBe(1);
  const never = model.generate("a", { schema: z.object({ n: digit.refine(() => false, "unlucky") }) });
  await expect(never).rejects.toMatchObject(failure("INVALID_OUTPUT", "n: unlucky"));
});
