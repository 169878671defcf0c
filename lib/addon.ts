// The functions of binding/, which trust their arguments.

declare const kind: unique symbol;
/** A native object. It lives until `release` or the collector, and for as long as native work needs it. */
export type Handle<Kind extends string> = { readonly [kind]: Kind };

/** What a job that reports through the channel takes first. */
export type Address = [channel: Handle<"channel">, id: number];

export type DType = "float32" | "float16" | "bfloat16" | "int32" | "uint32" | "uint8" | "bool";

export interface NativeTensor {
  handle: Handle<"tensor">;
  shape: number[];
  dtype: DType;
}

/** 0 picks the default for `threads`, `groupSize` and `memoryLimit`, and leaves the weights as stored for `bits`. */
export interface WeightsSpec {
  folder: string;
  device: string;
  threads: number;
  bits: number;
  groupSize: number;
  mode: "affine" | "mxfp4" | "trellis";
  memoryLimit: number;
  /** Files that are not on disk, and that hide any others of their names: for a GGUF file, config.json and gguf.json. */
  made?: readonly FileHead[];
}

export interface DraftSpec {
  kind: "none" | "ngram" | "mtp" | "folder";
  /** For "folder". `files` are as `made` above; unless it is `onDisk`, they are all that there is. */
  folder: string;
  files: readonly FileHead[] | undefined;
  onDisk: boolean;
  /** 0 lets the engine choose. */
  depth: number;
  tree: boolean;
  /** Or else it is the default, which serves only greedy replies with our CPU kernels. */
  asked: boolean;
}

export interface LoadSpec extends WeightsSpec {
  draft: DraftSpec;
  /** 0 picks the default. */
  contextLength: number;
  maxConcurrency: number;
  maxQueue: number;
  /** Empty picks the default, for both. */
  kvEncoding: string;
  kvLayout: string;
  /** -1 picks the default, and 0 keeps nothing in memory. */
  prefixBytes: number;
  /** Whether calls reuse each other's prefixes at all. */
  sharePrefixes: boolean;
  /** An absolute path, or empty for no disk tier. */
  prefixDir: string;
  prefixDiskBytes: number;
  /** The most that a mixture's experts may hold, or 0 to keep them all. */
  expertBytes: number;
  /** Experts that stay once they have been read. */
  pinnedExperts: [layer: number, expert: number][];
  /** An absolute path, made on demand, for the files of experts that `bits` quantizes. */
  expertDir: string;
  /** This package's version. Caches on disk are used only by the release that wrote them. */
  release: string;
  /** In the process of a rank, once it has joined. `names` are for messages. */
  cluster?: { names: string[]; rank: number; split: "tensor" | "pipeline" };
}

/** A file of a checkpoint, known by its size and its first bytes: the whole of a JSON file, or the header of weights. */
export interface FileHead {
  name: string;
  size: number;
  head: Uint8Array;
}

export interface NativeEstimate {
  /** Whether the weights, `workBytes` and `cacheBytes` are within `limitBytes`. */
  fits: boolean;
  weightBytes: number;
  /** Of the encoders of pictures and sound. They load on first use, so neither `weightBytes` nor `fits` counts them. */
  encoderBytes: number;
  /** For the activations of one step. */
  workBytes: number;
  /** For one sequence of `contextLength`: that which was asked for, or else that which loading would pick. */
  cacheBytes: number;
  contextLength: number;
  /** The longest that fits and that the model is made for, or 0. */
  maxContextLength: number;
  kvBytesPerToken: number;
  limitBytes: number;
  /** Of a lone reply, from a short measurement. Only on a CPU. */
  tokensPerSecond?: number;
}

export interface NativeStats {
  activeRequests: number;
  memoryBytes: number;
  prefixCacheBytes: number;
  /** How many media items have been through an encoder since the model was loaded. */
  encodedMedia: number;
  experts?: { hits: number; misses: number; residentBytes: number; bytesRead: number };
  /** lib/cluster adds it. */
  cluster?: { steps: number; exchanges: number; exchangedBytes: number };
}

export interface NativeModel {
  handle: Handle<"model">;
  modelType: string;
  device: string;
  contextLength: number;
  vocabSize: number;
  weightBytes: number;
  /** Unless it is 0, it writes by denoising this many tokens at a time. */
  canvas: number;
  /** The kinds of media item that the checkpoint has an encoder for. It loads on first use. */
  media: MediaItem["kind"][];
  /** lib/cluster adds it. */
  ranks?: (NativeShare["members"][number] & { host: string })[];
}

/** What loading gives with `cluster`. Its `weightBytes` are this rank's. */
export interface NativeShare extends NativeModel {
  stage: Handle<"stage">;
  members: { firstLayer: number; layers: number; weightBytes: number }[];
}

interface MediaRun {
  /** It fills these positions of the prompt. If the encoder gives another `length`, that is INVALID_ARGUMENT. */
  start: number;
  length: number;
  /** At least 16 bytes of a hash. Items of one model with the same key, kind and size must have the same values. */
  key: Uint8Array;
}

/** One tile, one image, or the frames that the encoder takes at once, at their final size. */
export interface PictureItem extends MediaRun {
  kind: "picture";
  /** RGB, as [frames, height, width, 3]. */
  pixels: Uint8Array;
  /** 1, or for Qwen its "temporal_patch_size". A lone frame is repeated natively. */
  frames: number;
  height: number;
  width: number;
  /** The encoder reads `(pixel - mean[channel]) / std[channel]`, so both are in the pixels' units, of 0 to 255. */
  mean: readonly number[];
  std: readonly number[];
}

/** The log-mel has Gemma4AudioFeatureExtractor's default settings, and as many bins as the encoder reads. */
export interface SoundItem extends MediaRun {
  kind: "sound";
  /** 16 kHz mono, unpadded: from 161 to 480,000 of them. */
  samples: Float32Array;
}

export type MediaItem = PictureItem | SoundItem;

/** As in cpp/decode/denoiser.h. */
export interface DiffusionSpec {
  steps: number;
  hottest: number;
  coolest: number;
  confidence?: number;
  entropyBound: number;
  stableSteps: number;
  finalEntropy: number;
}

export interface GenerationSpec {
  /** For a model with a canvas. */
  diffusion?: DiffusionSpec;
  prompt: Uint32Array;
  /** In the prompt's order. They do not overlap, and the prompt's last token is in none. */
  media?: readonly MediaItem[];
  /** How many of the last tokens of `prompt` an earlier run of this call drew. They do not count towards `maxTokens`. */
  resumed: number;
  maxTokens: number;
  stopTokens: readonly number[];
  /** The tokens that close a message. State that cannot be rewound is saved after them. */
  turnEnds: readonly number[];
  temperature: number;
  topK: number;
  topP: number;
  minP: number;
  seed: number;
  repetitionPenalty: number;
  presencePenalty: number;
  frequencyPenalty: number;
  logitBias: [token: number, bias: number][];
  logprobs: number | undefined;
  adapter?: Handle<"adapter">;
  /** A stop token may come only where it can end. */
  compiledGrammar?: Handle<"grammar">;
  bannedText?: Handle<"banned text">;
  /** Whether what the grammar forces runs ahead in one step. It changes no token. */
  fill?: boolean;
  /** Runs of tokens that the reply never completes, counting from within the prompt too. None is empty. */
  banned?: readonly Uint32Array[];
  xtc?: { probability: number; threshold: number };
  /** New log-probabilities for old ones that are evenly spaced from `from` to 0. Below `from`, the slope is 1. */
  curve?: { from: number; values: Float32Array };
}

export interface GenerationEnd {
  /** The grammar lets nothing more follow, so the reply ended without a stop token. */
  exhausted: boolean;
  /** How many tokens needed no step of their own. */
  filled: number;
}

/** `resumed`, `fill`, `xtc`, `curve`, the seed and the four sampling settings are not read. */
export interface BeamSpec extends GenerationSpec {
  width: number;
  /** Divides `width`. */
  groups: number;
  lengthPenalty: number;
  diversityPenalty: number;
  /** A beam ends with the token that completes one of these strings. */
  stop?: { strings: readonly string[]; vocabulary: Handle<"vocabulary"> };
}

export interface NativeBeam {
  /** With the stop token, if one ended it. */
  tokens: Uint32Array;
  score: number;
  /** `maxTokens` ended it. */
  cut: boolean;
  /** With `logprobs`: for each token, itself and then the alternatives. */
  scores: Score[][];
}

/** None of the arrays is empty, and the prompt with any one continuation fits the context. */
export interface ScoringSpec {
  prompt: Uint32Array;
  /** As in GenerationSpec. */
  media?: readonly MediaItem[];
  continuations: readonly Uint32Array[];
  turnEnds: readonly number[];
}

/** Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. No grammar allows a token that has no bytes. */
export interface VocabularySpec {
  bytes: Uint8Array;
  offsets: Uint32Array;
  /** The model's `vocabSize`, which may be more or less than the tokenizer's. */
  size: number;
}

export interface EncoderSpec extends WeightsSpec {
  /**
   * A pooling gives a vector. "classifier" gives the logits of the checkpoint's own head for sequences, and "tokens"
   * those of `labelTokens` after the last token of a language model.
   */
  output: "mean" | "cls" | "last" | "classifier" | "tokens";
  labelTokens: readonly number[];
  /** sentence-transformers' Dense modules, which follow the pooling. Each folder holds a model.safetensors. */
  dense: readonly { folder: string; inputs: number; outputs: number; bias: boolean; tanh: boolean }[];
}

export interface NativeEncoder {
  handle: Handle<"encoder">;
  modelType: string;
  device: string;
  /** Of the output for one text. Nothing is normalised. */
  dimensions: number;
  /** The longest text that the weights can take, in tokens. */
  maxTokens: number;
  vocabSize: number;
  weightBytes: number;
}

/** Texts one after another, with their special tokens. Each has from 1 to `maxTokens`. */
export interface TextsSpec {
  tokens: Uint32Array;
  lengths: Uint32Array;
  /** For each text, how many tokens are of type 0. The rest are of type 1, if the model has types. */
  firstLengths: Uint32Array;
  /** How many tokens at the start of each text a mean leaves out. */
  skipped: number;
}

export interface Score {
  token: number;
  logprob: number;
}

export interface GenerationProgress {
  prefilled: number;
  /** How many of them came from a cache. */
  cached: number;
  /** Since the request left the queue. */
  seconds: number;
  /** If it gets drafts: the guesses that have been verified so far, and those that were right. */
  drafted?: number;
  accepted?: number;
  /** Absent until the whole prompt has run. */
  token?: number;
  /** With `logprobs`: the token itself, then the alternatives. */
  scores?: Score[];
}

export interface ForwardSpec {
  session: Handle<"session">;
  /** How many of the session's tokens the new ones follow. */
  keep: number;
  tokens: Uint32Array;
  allLogits: boolean;
}

export type AttentionHead = [layer: number, head: number];

export interface NativeWhisper {
  handle: Handle<"whisper">;
  device: string;
  vocabSize: number;
  weightBytes: number;
  /** Encoder positions in a full window, each 320 samples (20 ms) long: 1,500 for every published model. */
  windowPositions: number;
  /** Decoder positions: 448 for every published model. */
  contextLength: number;
  /** How many windows are worth decoding at once on this device. */
  batchWindows: number;
  /** Those stored with the weights, or else every head of the decoder's second half. */
  alignmentHeads: AttentionHead[];
}

export interface WindowPrompt {
  window: Handle<"window">;
  prompt: Uint32Array;
}

/** Decodes by Whisper's timestamp rules. The prompt and `maxTokens` together must fit the decoder's positions. */
export interface DecodingSpec extends WindowPrompt {
  /** Where <|startoftranscript|> stands in the prompt. `noSpeech` is read there. */
  startIndex: number;
  noSpeechToken: number;
  endToken: number;
  /** The id of <|0.00|>. Later ids are timestamps, one for each encoder position. */
  firstTimestamp: number;
  /** The latest timestamp that may come first, counted from `firstTimestamp`. */
  maxInitialTimestamp: number;
  /** Never chosen. */
  suppress: Uint32Array;
  maxTokens: number;
  temperature: number;
  /** Beams at temperature 0, and otherwise independent samples. The best by mean log-probability is returned. */
  width: number;
  seed: number;
}

export interface Decoded {
  /** Without the end token. */
  tokens: Uint32Array;
  /** Summed over them and the end token. */
  logprob: number;
  /** The probability of `noSpeechToken`. */
  noSpeech: number;
}

/** `prompt` is the start sequence, <|notimestamps|>, the text's tokens and the end token. */
export interface AlignmentSpec extends WindowPrompt {
  /** Where <|notimestamps|> stands in the prompt. */
  startIndex: number;
  /** Encoder positions that hold audio and not padding, from 1 up. */
  positions: number;
  heads: AttentionHead[];
}

export interface Alignment {
  /** The encoder position at which each of the text's tokens starts, and then that at which the last one ends. */
  starts: Uint32Array;
  /** Of each of the text's tokens. */
  probabilities: Float32Array;
}

export interface Addon {
  connect(receive: (id: number, kind: number, payload: unknown) => void): Handle<"channel">;
  cancel(...address: Address): void;
  keepAlive(channel: Handle<"channel">, alive: boolean): void;
  release(handle: Handle<string>): void;
  shutDown(): void;
  /** Empty, but once after a GPU kernel has failed its check. */
  takeWarning(): string;

  systemInfo(...address: Address): void;
  loadModel(...args: [...Address, LoadSpec]): void;
  disposeModel(...args: [...Address, Handle<"model">]): void;
  /**
   * Writes model.safetensors in `destination`, which exists, with the progress of a load. Gives the JSON text of the
   * config's "quantization".
   */
  convert(...args: [...Address, WeightsSpec, destination: string]): void;
  /** Gives a GenerationEnd. `maxTokens` may be 0. Fails with INVALID_OUTPUT where no token is allowed. */
  generate(...args: [...Address, Handle<"model">, GenerationSpec]): void;
  /** Gives NativeBeam[], best first, and at least one. Its progress is a GenerationProgress that never has a token. */
  searchBeams(...args: [...Address, Handle<"model">, BeamSpec]): void;
  /** Gives a Float64Array: the log-probability of each continuation. */
  score(...args: [...Address, Handle<"model">, ScoringSpec]): void;
  /** Reads adapter_config.json and the weights beside it. Gives { handle: Handle<"adapter">, bytes }. */
  loadAdapter(...args: [...Address, Handle<"model">, folder: string]): void;
  /** Fails the calls that use it with DISPOSED, and frees it. Disposing of the model does so too. */
  disposeAdapter(...args: [...Address, Handle<"model">, Handle<"adapter">]): void;
  openSession(model: Handle<"model">): Handle<"session">;
  /** These two take the session's first `keep` tokens. A fork gives a Handle<"session">. */
  forkSession(...args: [...Address, Handle<"model">, Handle<"session">, keep: number]): void;
  saveSession(...args: [...Address, Handle<"model">, Handle<"session">, keep: number, path: string]): void;
  /** Gives { handle: Handle<"session">, length }. */
  loadSession(...args: [...Address, Handle<"model">, path: string]): void;
  stats(model: Handle<"model">): NativeStats;
  /** Gives a NativeEstimate. The spec's `folder` only names the model in messages. */
  estimate(...args: [...Address, LoadSpec, files: FileHead[]]): void;
  forward(...args: [...Address, Handle<"model">, ForwardSpec]): void;

  /** Waits for the other ranks, which MLX finds in the environment. */
  joinCluster(...args: [...Address, transport: string]): void;
  /** Runs rank 0's steps, and ends when that calls the next. */
  followSteps(...args: [...Address, Handle<"model">, Handle<"stage">]): void;
  letFollowersRest(...args: [...Address, Handle<"stage">]): void;
  /** `halfSteps` is odd during a step. */
  traffic(stage: Handle<"stage">): { halfSteps: number; exchanges: number; exchangedBytes: number };

  /** These three run in turn on a thread of their own. This one gives a Handle<"vocabulary">. */
  openVocabulary(...args: [...Address, VocabularySpec]): void;
  /** Takes XGrammar's structural tag, as JSON, and gives a Handle<"grammar">. Its warnings are INVALID_SCHEMA too. */
  compileGrammar(...args: [...Address, Handle<"vocabulary">, structuralTag: string]): void;
  /** Gives a Handle<"banned text">. No string is empty. */
  banText(...args: [...Address, Handle<"vocabulary">, strings: readonly string[]]): void;

  loadEncoder(...args: [...Address, EncoderSpec]): void;
  disposeEncoder(...args: [...Address, Handle<"encoder">]): void;
  /** Gives a Float32Array of [texts, dimensions]. Calls that overlap take turns, and share batches. */
  encodeTexts(...args: [...Address, Handle<"encoder">, TextsSpec]): void;

  loadWhisper(...args: [...Address, WeightsSpec]): void;
  /** Frees its windows too. */
  disposeWhisper(...args: [...Address, Handle<"whisper">]): void;
  /** Pads 16 kHz samples with silence to `positions`, and gives a Handle<"window">. Windows are encoded in turn. */
  encodeWindow(...args: [...Address, Handle<"whisper">, samples: Float32Array, positions: number]): void;
  /** Gives a Float32Array: how likely each candidate is to follow the prompt, among the candidates. */
  weighTokens(...args: [...Address, Handle<"whisper">, WindowPrompt & { candidates: Uint32Array }]): void;
  /** Gives Decoded. Calls that overlap run as one batch. */
  decodeWindow(...args: [...Address, Handle<"whisper">, DecodingSpec]): void;
  /** Gives an Alignment. */
  alignWindow(...args: [...Address, Handle<"whisper">, AlignmentSpec]): void;
  /** The state of Silero VAD for one recording. */
  openDetector(weightsPath: string): Handle<"detector">;
  /** Takes the next whole chunks of 512 samples, at most 30 s, and gives a Float32Array: each one's chance of speech. */
  detect(...args: [...Address, Handle<"detector">, samples: Float32Array]): void;

  /** `bytes` holds float32 for any float type. */
  tensorFrom(shape: number[], dtype: DType, bytes: Uint8Array): NativeTensor;
  tensorApply(name: string, inputs: Handle<"tensor">[], settings: number[][], dtype: DType | ""): NativeTensor[];
  readTensor(...args: [...Address, Handle<"tensor">]): void;
  copyValues(values: Handle<"values">, byteOffset: number, target: Uint8Array): void;
  loadTensors(...args: [...Address, path: string]): void;
  saveTensors(...args: [...Address, path: string, tensors: { name: string; handle: Handle<"tensor"> }[]]): void;
}
