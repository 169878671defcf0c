import type { Handle } from "./handles.js";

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
