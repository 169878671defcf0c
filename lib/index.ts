export type { DType } from "./addon/tensors.js";
export type { Audio, LiveAudio, Media, Samples } from "./audio/index.js";
export type { ClusterOptions } from "./cluster/options.js";
export { type ConvertOptions, convert } from "./convert.js";
export { type ErrorCode, InferenceError } from "./errors.js";
export type { Schema } from "./grammar/index.js";
export {
  type Abortable,
  type CachedModel,
  download,
  type HubOptions,
  type LoadProgress,
  listModels,
  removeModel,
  type Source,
} from "./hub/index.js";
export type { AudioPart, ImagePart, VideoPart } from "./media/parts.js";
export type { Adapter } from "./model/adapter.js";
export type { ExpertOptions, KvCacheOptions, PrefixCacheOptions } from "./model/cache-options.js";
export type { Chat, ChatOptions } from "./model/chat.js";
export type { Curve } from "./model/curve.js";
export type { BeamOptions } from "./model/decoding-options.js";
export type { DiffusionOptions } from "./model/diffusion.js";
export type { DraftOptions } from "./model/draft.js";
export { type Estimate, estimate } from "./model/estimate.js";
export type { GenerateOptions } from "./model/generate-options.js";
export { loadModel } from "./model/load.js";
export type { LoadOptions, ModelOptions, Quantize } from "./model/load-options.js";
export type { ClusterStats, ExpertStats, Model, ModelInfo, ModelStats, RankInfo } from "./model/model.js";
export type { TokenizeOptions } from "./model/prompt-options.js";
export type { Logprob, Reply, ReplyEvent } from "./model/reply.js";
export type { Resource } from "./model/resource.js";
export type { Likelihood } from "./model/score.js";
export type { Session } from "./model/session.js";
export * from "./retrieval/index.js";
export type { Pooling } from "./retrieval/pooling.js";
export { formatTranscript, type TranscriptFormat } from "./speech/format.js";
export { loadTranscriber } from "./speech/load.js";
export type { TranscribeOptions } from "./speech/options.js";
export type { Transcriber, TranscriberInfo } from "./speech/transcriber.js";
export type { Segment, TranscribeProgress, Transcript, TranscriptEvent, Word } from "./speech/transcript.js";
export { type DetectSpeechOptions, detectSpeech, type SpeechSpan } from "./speech/vad/detect.js";
export { type SystemInfo, systemInfo } from "./system.js";
export { Tensor } from "./tensor/tensor.js";
export type { Message, Part, Prompt, ToolCall } from "./text/index.js";
export type { ToolResult } from "./tools/execute.js";
export { type Tool, tool } from "./tools/options.js";
