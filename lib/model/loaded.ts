import type { DiffusionSpec } from "../addon/generation.js";
import type { NativeModel } from "../addon/loading.js";
import { arrayLike, invalid } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { MediaReader } from "../media/reader.js";
import type { Engine } from "../native.js";
import type { Codec } from "../text/index.js";
import type { Calls } from "./calls.js";
import type { SamplingDefaults } from "./generate-options.js";
import type { Grammars } from "./grammars.js";

/** What a model, its chats and its sessions share. */
export interface Loaded {
  native: NativeModel;
  engine: Engine;
  codec: Codec;
  media: MediaReader;
  defaults: SamplingDefaults;
  /** The defaults of a model that writes by diffusion. */
  diffusion: DiffusionSpec | undefined;
  /** Whether the option `draft` was given. Otherwise a reply's usage has nothing that depends on timing. */
  countsDrafts: boolean;
  calls: Calls;
  grammars: Grammars;
  /** Aborts, with DISPOSED, when the model is disposed of. */
  lifetime: AbortSignal;
}

const MAX_TOKENS = 2 ** 24;

/** Copies token ids, refusing any that the model does not have. */
export function checkTokens(value: unknown, vocabSize: number, name: string): Uint32Array {
  const tokens = arrayLike(MAX_TOKENS)(value, name);
  const copy = new Uint32Array(tokens.length);
  for (let i = 0; i < copy.length; i++) {
    const id = tokens[i];
    if (typeof id !== "number" || id >>> 0 !== id || id >= vocabSize) {
      throw invalid(`${name}[${i}]`, `a token id from 0 to ${vocabSize - 1}`, id);
    }
    copy[i] = id;
  }
  return copy;
}

export function checkPromptTokens(prompt: Uint32Array, vocabSize: number): Uint32Array {
  if (prompt.length === 0) throw new InferenceError("INVALID_ARGUMENT", "The prompt has no tokens. Pass some text.");
  return checkTokens(prompt, vocabSize, "prompt");
}

export function contextOverflow(what: string, contextLength: number): InferenceError {
  const advice = "Shorten it, or load the model with a larger contextLength if it was trained for one.";
  return new InferenceError("CONTEXT_OVERFLOW", `${what}, but contextLength is ${contextLength}. ${advice}`);
}
