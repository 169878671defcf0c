import type { Handle } from "./handles.js";
import type { MediaItem } from "./media.js";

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
