import type { Embedder, EmbedOptions, Reranker, RerankOptions } from "../index.js";
import { headerWarnings, identity, ownOptions } from "./common.js";
import type { Handle } from "./pool.js";
import type { EmbeddingModelV4, RerankingModelV4 } from "./spec.js";

/** `providerOptions.mlx` for an embedding model. */
export type MlxEmbeddingOptions = Pick<EmbedOptions, "role" | "overflow">;
/** `providerOptions.mlx` for a reranking model. */
export type MlxRerankingOptions = Pick<RerankOptions, "instruction" | "overflow">;

export function embeddingModel(handle: Handle<Embedder>): EmbeddingModelV4 {
  return {
    ...identity(handle.id),
    // One such call fills the machine, and more at once would only hold more memory.
    maxEmbeddingsPerCall: 2048,
    supportsParallelCalls: false,
    async doEmbed(call) {
      const { values, dimensions, abortSignal: signal } = call;
      const options = { ...ownOptions<MlxEmbeddingOptions>(call, ["role", "overflow"]), dimensions, signal };
      const embedder = await handle.get(signal);
      const vectors = await embedder.embed(values, options);
      const counts = await Promise.all(values.map((text) => embedder.countTokens(text, options)));
      return {
        embeddings: vectors.map((vector) => Array.from(vector)),
        usage: { tokens: counts.reduce((sum, count) => sum + Math.min(count, embedder.maxTokens), 0) },
        warnings: headerWarnings(call),
      };
    },
  };
}

export function rerankingModel(handle: Handle<Reranker>): RerankingModelV4 {
  return {
    ...identity(handle.id),
    async doRerank(call) {
      const { query, documents, topN: topK, abortSignal: signal } = call;
      const own = ownOptions<MlxRerankingOptions>(call, ["instruction", "overflow"]);
      const warnings = headerWarnings(call);
      if (documents.type === "object") {
        warnings.push({ type: "compatibility", feature: "object documents", details: "The model reads them as JSON." });
      }
      const texts = documents.type === "text" ? documents.values : documents.values.map((one) => JSON.stringify(one));
      const ranked = await (await handle.get(signal)).rerank(query, texts, { ...own, topK, signal });
      return { ranking: ranked.map(({ index, score }) => ({ index, relevanceScore: score })), warnings };
    },
  };
}
