import { join } from "node:path";
import { abortable } from "../abort.js";
import { checkOptions, integer, invalid, oneOf, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import { resolveSource, type Source } from "../hub/index.js";
import { type LoadOptions, loadRules } from "../model/load-options.js";
import type { Resource } from "../model/resource.js";
import { requireAddon } from "../native.js";
import type { Encoder, EncoderInfo } from "./encoder.js";
import { enclose, sizeOf } from "./frame.js";
import { countIn, readLayout } from "./layout.js";
import { loadEncoder } from "./load.js";
import { copyTexts, type InputOptions, inputRules } from "./options.js";
import { POOLINGS, type Pooling, readRecipe } from "./pooling.js";
import { type Roles, readRoles } from "./roles.js";

export interface EmbedderOptions extends LoadOptions {
  /** Default: as the checkpoint's sentence-transformers files say. Needed if it has none. */
  pooling?: Pooling | undefined;
}

export interface EmbedOptions extends InputOptions {
  /** Adds the checkpoint's own prompt for that role, if it has one. */
  role?: "query" | "document" | undefined;
  /** Keep the first so many, and scale them to a length of 1. */
  dimensions?: number | undefined;
}

/** Calls may overlap freely: they share batches, and take turns. */
export interface Embedder extends Resource {
  readonly info: EncoderInfo;
  readonly dimensions: number;
  /** Of one text, with its prompt and special tokens. */
  readonly maxTokens: number;
  /** Untruncated, with the role's prompt and special tokens: for chunking. */
  countTokens(text: string, options?: EmbedOptions): Promise<number>;
  embed(text: string, options?: EmbedOptions): Promise<Float32Array>;
  /** At most 1,000,000 texts. Each vector has a buffer of its own. */
  embed(texts: readonly string[], options?: EmbedOptions): Promise<Float32Array[]>;
}

const MAX_TEXTS = 1_000_000;

/** In place. */
function normalize(vector: Float32Array): Float32Array {
  let sum = 0;
  for (let i = 0; i < vector.length; i++) sum += (vector[i] as number) ** 2;
  const length = Math.sqrt(sum) || 1;
  for (let i = 0; i < vector.length; i++) vector[i] = (vector[i] as number) / length;
  return vector;
}

class LoadedEmbedder implements Embedder {
  readonly info: EncoderInfo;
  readonly dimensions: number;
  readonly maxTokens: number;
  readonly #encoder: Encoder;
  readonly #roles: Roles;
  readonly #normalizes: boolean;
  readonly #rules;

  constructor(encoder: Encoder, roles: Roles, normalizes: boolean, dimensions: number) {
    this.info = encoder.info;
    this.dimensions = dimensions;
    this.maxTokens = roles.none.maxTokens;
    this.#encoder = encoder;
    this.#roles = roles;
    this.#normalizes = normalizes;
    this.#rules = { role: oneOf("query", "document"), dimensions: integer(1, dimensions), ...inputRules };
  }

  async countTokens(text: string, options?: EmbedOptions): Promise<number> {
    const { role, signal } = checkOptions(options, this.#rules, "countTokens");
    const { frame, prompt } = this.#roles[role ?? "none"];
    const whole = prompt + string(text, "text");
    const encoder = this.#encoder;
    const count = (signal: AbortSignal) =>
      encoder.admit(whole.length, signal, () => encoder.tokenizer.count(whole, signal));
    return sizeOf(frame) + (await encoder.call(signal, count));
  }

  embed(text: string, options?: EmbedOptions): Promise<Float32Array>;
  embed(texts: readonly string[], options?: EmbedOptions): Promise<Float32Array[]>;
  async embed(input: unknown, options?: unknown): Promise<unknown> {
    const { role, dimensions, overflow, signal } = checkOptions(options, this.#rules, "embed");
    const lone = typeof input === "string";
    if (!lone && !Array.isArray(input)) throw invalid("text", "a string or an array of strings", input);
    const texts = lone ? [input] : copyTexts(input, "texts", MAX_TEXTS);
    const { frame, prompt, skipped, maxTokens } = this.#roles[role ?? "none"];
    const room = maxTokens - sizeOf(frame);
    const encoder = this.#encoder;
    const nameOf = (index: number) => (lone ? "The text" : `texts[${index}]`);
    const vectors = new Array<Float32Array>(texts.length);

    const prepare = async (text: string, index: number, signal: AbortSignal) => {
      const ids = await encoder.tokenizer.encode(prompt + text, room + 1, signal);
      if (ids.length > room) encoder.overflow(nameOf(index), maxTokens, overflow);
      const framed = enclose(frame, ids.subarray(0, room));
      if (framed.length > skipped) return framed;
      throw new InferenceError("INVALID_ARGUMENT", `${nameOf(index)} gives this model no tokens. Leave it out.`);
    };
    const take = (row: Float32Array, index: number) => {
      const whole = this.#normalizes ? normalize(row) : row;
      // Not `slice`: under Jest, the addon's arrays are of another realm.
      const vector = new Float32Array(whole.subarray(0, dimensions ?? this.dimensions));
      vectors[index] = dimensions ? normalize(vector) : vector;
    };
    await encoder.call(signal, (signal) =>
      encoder.run({ texts, extra: prompt.length, skipped, prepare, take }, signal),
    );
    return lone ? vectors[0] : vectors;
  }

  dispose(): Promise<void> {
    return this.#encoder.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}

export function checkEmbedderOptions(options: unknown, owner: string) {
  return checkOptions(options, { ...loadRules, pooling: oneOf(...POOLINGS) }, owner);
}

/** Loads an embedding model from a folder or from Hugging Face, downloading it first if it is not in the cache. */
export async function loadEmbedder(source: Source, options?: EmbedderOptions): Promise<Embedder> {
  const { pooling: chosen, ...checked } = checkEmbedderOptions(options, "loadEmbedder");
  return abortable([checked.signal], async (signal) => {
    requireAddon();
    const layout = await readLayout(await resolveSource(source, { ...checked, signal }));
    const { pooling, dense, skipsPrompt, normalize } = await readRecipe(layout, chosen);
    const kept = countIn(layout.settings, "truncate_dim", join(layout.folder, "config_sentence_transformers.json"));
    return loadEncoder(layout, checked, signal, {
      head: async () => ({ output: pooling, labelTokens: [], dense }),
      async build(encoder) {
        const roles = await readRoles(layout, skipsPrompt, encoder, signal);
        return new LoadedEmbedder(encoder, roles, normalize, Math.min(kept, encoder.native.dimensions));
      },
    });
  });
}
