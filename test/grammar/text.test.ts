import { expect, test } from "vitest";
import { seeded } from "../support.js";
import { languageOf, written } from "./support.js";

const { below, text } = seeded(3);
const pick = <T>(items: T[]) => items[below(items.length)] as T;

const LETTERS = ["a", "b", "B", " ", "\n", "1", "K", "😀", "ſ"];
const ATOMS = ["a", "b", "k", "s", ".", "\\w", "\\W", "\\s", "\\d", "[^a]", "[a-c]", "😀", "\\n"];

function randomRegex(depth: number): string {
  if (depth === 0) return below(5) ? pick(ATOMS) + pick(["", "", "*", "+", "?"]) : pick(["^", "$", "\\b", "\\B"]);
  const [a, b] = [randomRegex(depth - 1), randomRegex(below(depth))];
  return pick([
    a + b,
    a + b,
    `(?:${a}|${b})`,
    `(${a})${pick(["*", "+?", "?", "{2}", "{0,2}", "{1,}"])}`,
    `(?=${b})${a}`,
    `(?!${b})${a}`,
  ]);
}

const refusedAsEmpty = (error: Error) => {
  expect(error.message).toMatch(/^No (text|value) can/);
  return { allows: () => false, sample: () => undefined };
};

test("a regex means what it does in JavaScript, with every flag", async () => {
  let matched = 0;
  for (let round = 0; round < 400; round++) {
    const regex = new RegExp(randomRegex(3), pick(["", "i", "s", "m", "u", "iu", "v", "gmsy"]));
    const whole = new RegExp(
      `(?<![^])(?:${regex.source})(?![^])`,
      `${regex.flags.replace(/[gy]/g, "").replace("v", "u")}y`,
    );
    const { allows, sample } = await languageOf({ regex }).catch(refusedAsEmpty);
    const texts = Array.from(
      { length: 40 },
      (_, i) => (i % 4 === 0 && sample(below)?.match(/^.{0,8}/su)?.[0]) || text(LETTERS, below(4)),
    );
    const expected = texts.filter((one) => new RegExp(whole).test(one));
    expect(texts.filter(allows), String(regex)).toEqual(expected);
    matched += expected.length;
  }
  expect(matched).toBeGreaterThan(2000);
});

test("a schema's pattern may match anywhere", async () => {
  for (let round = 0; round < 100; round++) {
    const pattern = randomRegex(2);
    const { allows } = await languageOf({ schema: { type: "string", pattern } }).catch(refusedAsEmpty);
    const texts = Array.from({ length: 40 }, () => text(LETTERS, below(5)));
    // V8 also tries the middle of a surrogate pair, which the standard does not.
    const search = new RegExp(`^[^]*?(?:${pattern})`, "u");
    expect(
      texts.filter((one) => allows(written(one))),
      pattern,
    ).toEqual(texts.filter((one) => search.test(one)));
  }
});

test.each([
  [/\p{Lu}\p{Script=Greek}+/u, "Éαβ", "éαβ"],
  [/[\p{L}--[a-z]]/v, "𝐀", "a"],
  [/../, "😀", "😀😀"],
  [/[😀-😎]/u, "😃", "😏"],
  ["a/b\\-\\{", "a/b-{", "a/b"],
])("%s", async (regex, good, bad) => {
  expect([good, bad].map((await languageOf({ regex })).allows)).toEqual([true, false]);
});

test("choices are literal text", async () => {
  const choices = ["", "a.b", '"x" | [y]', "\\n\n", "é😀", "\0", ...Array.from({ length: 300 }, (_, i) => `item ${i}`)];
  const { allows } = await languageOf({ choices });
  expect(choices.filter(allows)).toEqual(choices);
  expect(["axb", "x", "item ", "item 300", "\n\n"].filter(allows)).toEqual([]);
});

test.each([
  [
    `# Sums
     root ::= term (ws [-+] ws term)*
     term ::= [0-9]{1,3} | "(" root ")"   # nested
     ws ::= | " "`,
    ["1", "12 + (3-(456))"],
    ["", "1234", "(1", "1  + 2"],
  ],
  ['\ufeffroot ::= "\\x41B\\u00e9\\U0001F600\\"\\\\" [\\]\\-^]\r\n', ['ABé😀"\\]', 'ABé😀"\\-'], ['ABé😀"\\a']],
  ['root ::= true{,2} Token ("x")\ntrue ::= "t"\nToken ::= .', ["😀x", "tt\nx"], ["tttax"]],
  ['root ::= item*\nitem ::= [^()] | "(" root ")"', ["a(b(c))d", ""], ["(a", ")"]],
  ['root ::= ("[" root "]"){0,2}', ["[][[][]]"], ["[][][]"]],
  ['root ::= "a" | "b" stuck\nstuck ::= "c" stuck', ["a"], ["b", "bc"]],
  ['root ::= [ab]{2,100000} "."', ["ab.", `${"a".repeat(6000)}.`], ["a."]],
])("GBNF %j", async (grammar, good, bad) => {
  expect([...good, ...bad].filter((await languageOf({ grammar })).allows)).toEqual(good);
});
