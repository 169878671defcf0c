import { describe, expect, test } from "vitest";
import { FLOAT16_CACHE, INT8_INPUTS } from "../model/tolerances.js";
import {
  AS_STORED,
  AT_8_BITS,
  CUT,
  cosine,
  EMBEDDERS,
  expectedOf,
  fixture,
  logit,
  norm,
  openEmbedder,
  openReranker,
  RERANKERS,
  watchInputs,
} from "./support.js";

// Most of the fixtures are too narrow for the default groups of 64.
const quantize = { bits: 8, groupSize: 32 };
const WAYS = [
  { way: "as stored", options: {}, least: AS_STORED, error: FLOAT16_CACHE },
  { way: "at 8 bits", options: { quantize }, least: AT_8_BITS, error: INT8_INPUTS },
];

describe.each(WAYS)("$way", ({ options, least, error }) => {
  const settings = { ...options, device: "cpu" } as const;

  test.each(EMBEDDERS)("%s gives the vectors of sentence-transformers, alone and batched", async (name) => {
    const { cases, maxTokens } = expectedOf(name);
    const embedder = await openEmbedder(fixture(name), settings);
    expect(embedder).toMatchObject({ maxTokens, dimensions: cases[0]?.vector.length });
    const seen = watchInputs();
    for (const role of new Set(cases.map(({ role }) => role))) {
      const group = cases.filter((one) => one.role === role);
      const texts = group.map(({ text }) => text);
      const batched = await embedder.embed(texts, { role, ...CUT });
      seen();
      for (const [index, { text, vector, count, tokens, firstLength, skipped }] of group.entries()) {
        const alone = await embedder.embed(text, { role, ...CUT });
        expect(seen()).toEqual([{ tokens, firstLength, skipped }]);
        expect(await embedder.countTokens(text, { role })).toBe(count);
        expect(cosine(alone, vector)).toBeGreaterThan(least);
        expect(Math.abs(norm(alone) / norm(vector) - 1)).toBeLessThan(error);
        expect(batched[index]).toEqual(alone);
      }
    }
  });

  test.each(RERANKERS)("%s gives the scores of sentence-transformers, alone and batched", async (name) => {
    const { cases, maxTokens } = expectedOf(name);
    const reranker = await openReranker(fixture(name), settings);
    expect(reranker.maxTokens).toBe(maxTokens);
    const seen = watchInputs();
    const errors: number[] = [];
    for (const { query, text, instruction, score, tokens, firstLength } of cases) {
      const batched = await reranker.rerank(query, ["a bird", text, "no"], { instruction, ...CUT });
      seen();
      const [alone] = await reranker.rerank(query, [text], { instruction, ...CUT });
      expect(seen()).toEqual([{ tokens, firstLength, skipped: 0 }]);
      expect(batched.find(({ index }) => index === 1)?.score).toBe(alone?.score);
      errors.push(logit(alone?.score) - logit(score));
    }
    // The bounds are on a root mean square, and these heads' logits have a deviation of about 1.
    expect(norm(errors) / Math.sqrt(errors.length)).toBeLessThan(error);
  });
});
