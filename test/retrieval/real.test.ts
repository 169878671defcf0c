import { describe, expect, test } from "vitest";
import { ROOT } from "../support.js";
import { AS_STORED, AT_8_BITS, CUT, cosine, logit, openEmbedder, openReranker, readJson } from "./support.js";

/** Written by scripts/oracles/encoders.py. The last text is longer than most of these models read. */
const { texts, vectors, reranker } = readJson(ROOT, "test/fixtures/retrieval.json");

describe.each([
  // `error` is for the reranker's logits, which span 17.
  { way: "as stored", quantize: undefined, least: AS_STORED, error: 0.03 },
  { way: "at 8 bits", quantize: 8 as const, least: AT_8_BITS, error: 0.2 },
])("$way", { timeout: 600_000 }, ({ quantize, least, error }) => {
  test.each(Object.keys(vectors))("%s", async (source) => {
    const embedder = await openEmbedder(source, { quantize, device: "cpu" });
    const batched = await embedder.embed(texts as string[], CUT);
    for (const [index, vector] of batched.entries()) {
      expect(cosine(vector, vectors[source][index])).toBeGreaterThan(least);
      if (index < 3) expect(await embedder.embed(texts[index])).toEqual(vector);
    }
  });

  test(reranker.source, async () => {
    const model = await openReranker(reranker.source, { quantize, device: "cpu" });
    const ranked = await model.rerank(reranker.query, texts, CUT);
    expect(ranked.map(({ index }) => index)).toEqual([1, 2, 0, 3]);
    for (const { index, score } of ranked) expect(Math.abs(logit(score) - reranker.logits[index])).toBeLessThan(error);
  });
});
