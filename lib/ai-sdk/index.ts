export type { MlxLanguageOptions } from "./call-options.js";
export { createMlx, type Lazy, type MlxProvider } from "./provider.js";
export type { MlxEmbeddingOptions, MlxRerankingOptions } from "./retrieval.js";
export type { MlxTranscriptionOptions } from "./transcription.js";
