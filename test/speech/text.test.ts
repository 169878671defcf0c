import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "tokenizers";
import { describe, expect, test } from "vitest";
import { resolveSource } from "../../lib/hub/index.js";
import { findLanguage } from "../../lib/speech/whisper/languages.js";
import { annotationTokens } from "../../lib/speech/whisper/model.js";
import { readTimestamps } from "../../lib/speech/whisper/passages.js";
import { readVocabulary } from "../../lib/speech/whisper/vocabulary.js";
import { attachPunctuation, splitUnits } from "../../lib/speech/whisper/words.js";
import { seeded } from "../support.js";

const folder = await resolveSource("openai/whisper-tiny", {});
const vocabulary = await readVocabulary(folder);
const PIECES = [
  " the",
  "ing",
  " Dashwood",
  "'ll",
  "'S",
  " ",
  "  ",
  "\n",
  "\t",
  "\u00a0",
  "\ufeff",
  "\x85",
  "2031",
  "...",
  "é",
  "鬱蒼",
  "👩‍👧",
  "สวัสดี",
  "-",
  "a",
];

describe("the vocabulary", () => {
  test("encodes as the tokenizers library does", async () => {
    const library = Tokenizer.fromFile(join(folder, "tokenizer.json"));
    const random = seeded(1);
    const prose = readFileSync("README.md", "utf8");
    for (const text of [prose, ...Array.from({ length: 300 }, () => random.text(PIECES, 12))]) {
      expect(vocabulary.encode(text)).toEqual((await library.encode(text, null, { addSpecialTokens: false })).getIds());
    }
  });

  test("keeps the spellings of control tokens and timestamps as text", () => {
    const text = "<|endoftext|><|startoftranscript|><|de|><|translate|> <|1.00|>";
    const tokens = vocabulary.encode(text);
    expect(Math.max(...tokens)).toBeLessThan(vocabulary.end);
    expect(vocabulary.decode(tokens)).toBe(text);
  });

  test("gives the tokens to suppress that OpenAI lists", () => {
    const listed: number[] = JSON.parse(readFileSync(join(folder, "generation_config.json"), "utf8")).suppress_tokens;
    expect(new Set(annotationTokens(vocabulary))).toEqual(new Set(listed.filter((id) => id < vocabulary.end)));
  });

  test("has an English name for each of its languages", () => {
    const codes = [...vocabulary.controls.keys()].filter((name) => name.length <= 3);
    const names = new Intl.DisplayNames("en", { type: "language" });
    const plain = (code: string) =>
      (names.of(code) as string).replace("ā", "a").replace("Norwegian Nynorsk", "Nynorsk");
    expect(codes).toHaveLength(99);
    expect(codes.map((code) => findLanguage(plain(code), codes))).toEqual(codes);
    expect(["pt-BR", "zh_Hans_CN", "EN"].map((name) => findLanguage(name, codes))).toEqual(["pt", "zh", "en"]);
  });
});

describe("words", () => {
  const wordsOf = (tokens: number[], spaced: boolean) => {
    const units = splitUnits(tokens, vocabulary, spaced);
    expect(units.reduce((sum, unit) => sum + unit.tokenCount, 0)).toBe(tokens.length);
    return attachPunctuation(units.map(({ text }) => ({ text, start: 0, end: 0, probability: 1 }))).map(
      ({ text }) => text,
    );
  };

  test("take their punctuation with them", () => {
    const words = [" ¿Qué?", " Mr.", " Dashwood's", ' "ill', '-disposed"', " (man),"];
    expect(wordsOf(vocabulary.encode(words.join("")), true)).toEqual(words);
  });

  test("are whole characters in a language without spaces", () => {
    expect(wordsOf(vocabulary.encode("鬱蒼、森。"), false)).toEqual(["鬱", "蒼、", "森。"]);
  });

  test("add up to the text for any tokens", () => {
    const { below } = seeded(2);
    for (let round = 0; round < 500; round++) {
      const tokens = Array.from({ length: below(12) }, () => below(below(2) ? 256 : vocabulary.end));
      expect(wordsOf(tokens, round % 2 === 0).join("")).toBe(vocabulary.decode(tokens));
    }
  });
});

test.each([
  ["one passage", [100, 1, 150], "closed", [[0, 1]]],
  [
    "two passages",
    [110, 1, 150, 160, 2, 200],
    "closed",
    [
      [0.2, 1],
      [1.2, 2],
    ],
  ],
  ["a pair at the end", [100, 1, 150, 150], "open", [[0, 1]]],
  ["an unfinished passage", [100, 1, 150, 150, 2], "open", [[0, 1]]],
  ["no closing timestamp", [100, 1, 2], "untimed", [[0, 9]]],
  ["nothing", [], "untimed", [[0, 9]]],
])("timestamps: %s", (_, tokens, ending, times) => {
  expect(readTimestamps(tokens, 100, 9)).toMatchObject({
    ending,
    passages: times.map(([start, end]) => ({ start, end })),
  });
});
