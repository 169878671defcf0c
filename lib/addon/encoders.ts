import type { Handle } from "./handles.js";
import type { WeightsSpec } from "./loading.js";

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
