export { type Embedder, type EmbedderOptions, type EmbedOptions, loadEmbedder } from "./embedder.js";
export type { EncoderInfo } from "./encoder.js";
export { loadReranker, type Ranked, type Reranker, type RerankOptions } from "./reranker.js";
