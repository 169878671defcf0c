import { abortable } from "../abort.js";
import { absolutePath, checkOptions } from "../checks.js";
import { refuseWithCluster } from "../cluster/options.js";
import { disposed } from "../errors.js";
import type { Abortable, HubOptions, Source } from "../hub/index.js";
import { MediaPrompt } from "../media/prompt.js";
import type { Part, Prompt } from "../text/index.js";
import { type Adapter, loadAdapter } from "./adapter.js";
import { type ModelStats as CallStats, Calls } from "./calls.js";
import { type Chat, type ChatOptions, ModelChat } from "./chat.js";
import { refuseWithDiffusion } from "./diffusion.js";
import { prepareGeneration } from "./generate.js";
import { checkGenerateOptions, type GenerateOptions } from "./generate-options.js";
import { Grammars } from "./grammars.js";
import { checkTokens, type Loaded } from "./loaded.js";
import { checkPromptWith, encodeOptions, type TokenizeOptions, tokenizeRules } from "./prompt-options.js";
import type { Reply, ReplyEvent } from "./reply.js";
import type { Resource } from "./resource.js";
import { type Likelihood, perplexity, score } from "./score.js";
import { ModelSession, type Session } from "./session.js";
import { streamOf } from "./stream.js";

/** One machine's share of a model. */
export interface RankInfo {
  host: string;
  /** The layers that it runs, or in a tensor split has a part of. */
  firstLayer: number;
  layers: number;
  weightBytes: number;
}

export interface ClusterStats {
  /** Passes of the model, each over one batch. */
  steps: number;
  /** The sums, sends and receipts in which this machine took part, and the bytes of their arrays. */
  exchanges: number;
  exchangedBytes: number;
}

export interface ModelInfo {
  modelType: string;
  contextLength: number;
  vocabSize: number;
  /** In memory, after any quantization. */
  weightBytes: number;
  /** "cpu", "metal" or "cuda". */
  device: string;
  /** The types of part that its messages may hold. */
  inputs: Part["type"][];
  /** With the option `cluster`, this machine first. `weightBytes` is then their sum. */
  ranks?: RankInfo[];
}

export interface ExpertStats {
  /** Times that a step wanted an expert that was in memory. An expert counts once a step, however many tokens pick it. */
  hits: number;
  /** Times that it had to be read. */
  misses: number;
  /** At most `cacheBytes`. */
  residentBytes: number;
  bytesRead: number;
}

export interface ModelStats extends CallStats {
  /** Since the load, if it had the option `experts`. */
  experts?: ExpertStats;
  /** Of a model that takes media: the tiles, frames and clips that have been through its encoders since the load. */
  encodedMedia?: number;
  /** Since the load, if it had the option `cluster`. `memoryBytes` and `prefixCacheBytes` are then this machine's. */
  cluster?: ClusterStats;
}

/** Calls may overlap freely: they are batched, and shared prefixes are computed once. */
export interface Model extends Resource {
  readonly info: ModelInfo;
  generate<T = unknown>(prompt: Prompt, options?: GenerateOptions<T>): Promise<Reply<T>>;
  /** Single-use; starts, and throws, at the first read. Unread events wait in a buffer. Leaving the loop cancels the work. */
  stream<T = unknown>(prompt: Prompt, options?: GenerateOptions<T>): AsyncIterable<ReplyEvent<T>>;
  /** A history kept for you. */
  chat(options?: ChatOptions): Chat;
  /** Token-level control of one sequence. */
  session(): Session;
  /** Opens a file that `Session.save` wrote for a model of the same type and vocabulary. */
  loadSession(path: string): Promise<Session>;
  /** Exactly the ids that `generate` would run, the placeholders of media included. */
  tokenize(prompt: Prompt, options?: TokenizeOptions): Promise<Uint32Array>;
  /** Control tokens are spelled out. */
  detokenize(tokens: ArrayLike<number>): Promise<string>;
  /** The log-likelihood of each of up to 10,000 continuations, with no stop token after it. The prompt runs once. */
  score(prompt: Prompt, continuations: readonly string[], options?: TokenizeOptions & Abortable): Promise<Likelihood[]>;
  /** Of plain text. One that is longer than the context goes in windows that overlap by half. */
  perplexity(text: string, options?: Abortable): Promise<number>;
  /** A LoRA adapter in PEFT's or mlx-lm's layout, from a folder or Hugging Face. It is loaded whole or not at all. */
  loadAdapter(source: Source, options?: HubOptions): Promise<Adapter>;
  stats(): ModelStats;
}

export class LoadedModel implements Model {
  readonly info: ModelInfo;
  readonly #loaded: Loaded;
  readonly #lifetime = new AbortController();
  #disposal: Promise<void> | undefined;

  constructor(parts: Omit<Loaded, "lifetime" | "calls" | "grammars">) {
    const { handle: _, canvas: __, media: ___, ...info } = parts.native;
    this.info = Object.freeze<ModelInfo>({ ...info, inputs: ["text", ...parts.media.types] });
    const lifetime = this.#lifetime.signal;
    const grammars = new Grammars(parts.engine, parts.codec, info.vocabSize, lifetime);
    this.#loaded = { ...parts, calls: new Calls(), grammars, lifetime };
  }

  async generate<T>(prompt: unknown, options?: unknown): Promise<Reply<T>> {
    return prepareGeneration<T>(this.#loaded, prompt, checkGenerateOptions(options, "generate")).run(() => {});
  }

  stream<T>(prompt: unknown, options?: unknown): AsyncIterable<ReplyEvent<T>> {
    const prepare = () => prepareGeneration<T>(this.#loaded, prompt, checkGenerateOptions(options, "stream"));
    return streamOf(prepare, (reply) => ({ type: "finish", reply }));
  }

  chat(options?: unknown): Chat {
    this.#lifetime.signal.throwIfAborted();
    return new ModelChat(this.#loaded, options);
  }

  session(): Session {
    this.#lifetime.signal.throwIfAborted();
    refuseWithDiffusion(this.#loaded, "A session");
    return ModelSession.open(this.#loaded);
  }

  async loadSession(path: unknown): Promise<Session> {
    refuseWithDiffusion(this.#loaded, "A session");
    return ModelSession.load(this.#loaded, absolutePath(path, "path"));
  }

  async tokenize(input: unknown, given?: unknown): Promise<Uint32Array> {
    const options = checkOptions(given, tokenizeRules, "tokenize");
    const prompt = checkPromptWith(input, options);
    if (ArrayBuffer.isView(prompt)) checkTokens(prompt, this.info.vocabSize, "prompt");
    const { codec, media } = this.#loaded;
    const ids = await abortable([this.#lifetime.signal], async (signal) => {
      const { text } = await new MediaPrompt(media, prompt, Infinity, signal).read();
      return codec.encode(text, { ...encodeOptions(options), signal });
    });
    // Under Jest, a worker's arrays are of another realm.
    return new Uint32Array(ids);
  }

  async detokenize(tokens: unknown): Promise<string> {
    this.#lifetime.signal.throwIfAborted();
    return this.#loaded.codec.decode(checkTokens(tokens, this.info.vocabSize, "tokens"));
  }

  score(prompt: unknown, continuations: unknown, options?: unknown): Promise<Likelihood[]> {
    return score(this.#loaded, prompt, continuations, options);
  }

  perplexity(text: unknown, options?: unknown): Promise<number> {
    return perplexity(this.#loaded, text, options);
  }

  async loadAdapter(source: Source, options?: unknown): Promise<Adapter> {
    refuseWithDiffusion(this.#loaded, "An adapter");
    if (this.info.ranks) throw refuseWithCluster("An adapter", "Merge it into the weights, and load those.");
    return loadAdapter(this.#loaded, source, options);
  }

  stats(): ModelStats {
    this.#lifetime.signal.throwIfAborted();
    const { native, engine, calls, media } = this.#loaded;
    const found = engine.withAddon((addon) => addon.stats(native.handle));
    return {
      ...calls.stats(found),
      ...(found.experts && { experts: { ...found.experts } }),
      ...(found.cluster && { cluster: { ...found.cluster } }),
      ...(media.types.length > 0 && { encodedMedia: found.encodedMedia }),
    };
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#free();
    return this.#disposal;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  async #free(): Promise<void> {
    this.#lifetime.abort(disposed("model"));
    const { native, engine, codec, media, grammars } = this.#loaded;
    await Promise.all([engine.dispose(native.handle), codec.dispose(), media.dispose(), grammars.dispose()]);
    engine.release(native.handle);
  }
}
