import { abortable } from "../abort.js";
import { absolutePath, checkOptions } from "../checks.js";
import { InferenceError } from "../errors.js";
import { release, runJob, withAddon } from "../native.js";
import { checkPrompt, type Part, type Prompt, type PromptOptions, promptRules } from "../text/index.js";
import { Calls, type ModelStats } from "./calls.js";
import { type Chat, type ChatOptions, ModelChat } from "./chat.js";
import { prepareGeneration } from "./generate.js";
import { checkGenerateOptions, type GenerateOptions } from "./generate-options.js";
import { checkTokens, type Loaded } from "./loaded.js";
import type { Reply, ReplyEvent } from "./reply.js";
import type { Resource } from "./resource.js";
import { ModelSession, type Session } from "./session.js";
import { streamOf } from "./stream.js";

export interface ModelInfo {
  modelType: string;
  contextLength: number;
  vocabSize: number;
  /** In memory, after any quantization. */
  weightBytes: number;
  /** "cpu", "metal" or "cuda". */
  device: string;
  inputs: Part["type"][];
}

/** Calls may overlap freely: they are batched, and shared prefixes are computed once. */
export interface Model extends Resource {
  readonly info: ModelInfo;
  generate(prompt: Prompt, options?: GenerateOptions): Promise<Reply>;
  /** Single-use; starts, and throws, at the first read. Unread events wait in a buffer. Leaving the loop cancels the work. */
  stream(prompt: Prompt, options?: GenerateOptions): AsyncIterable<ReplyEvent>;
  /** A history kept for you. */
  chat(options?: ChatOptions): Chat;
  /** Token-level control of one sequence. */
  session(): Session;
  /** Opens a file that `Session.save` wrote for a model of the same type and vocabulary. */
  loadSession(path: string): Promise<Session>;
  /** Exactly the ids that `generate` would run. */
  tokenize(prompt: Prompt, options?: PromptOptions): Promise<Uint32Array>;
  /** Control tokens are spelled out. */
  detokenize(tokens: ArrayLike<number>): Promise<string>;
  stats(): ModelStats;
}

export class LoadedModel implements Model {
  readonly info: ModelInfo;
  readonly #loaded: Loaded;
  readonly #lifetime = new AbortController();
  #disposal: Promise<void> | undefined;

  constructor(parts: Omit<Loaded, "lifetime" | "calls">) {
    const { handle: _, ...info } = parts.native;
    this.info = Object.freeze<ModelInfo>({ ...info, inputs: ["text"] });
    this.#loaded = { ...parts, calls: new Calls(), lifetime: this.#lifetime.signal };
  }

  async generate(prompt: unknown, options?: unknown): Promise<Reply> {
    return prepareGeneration(this.#loaded, prompt, checkGenerateOptions(options, "generate")).run(() => {});
  }

  stream(prompt: unknown, options?: unknown): AsyncIterable<ReplyEvent> {
    const prepare = () => prepareGeneration(this.#loaded, prompt, checkGenerateOptions(options, "stream"));
    return streamOf(prepare, (reply) => ({ type: "finish", reply }));
  }

  chat(options?: unknown): Chat {
    this.#lifetime.signal.throwIfAborted();
    return new ModelChat(this.#loaded, options);
  }

  session(): Session {
    this.#lifetime.signal.throwIfAborted();
    return ModelSession.open(this.#loaded);
  }

  async loadSession(path: unknown): Promise<Session> {
    return ModelSession.load(this.#loaded, absolutePath(path, "path"));
  }

  async tokenize(input: unknown, given?: unknown): Promise<Uint32Array> {
    const options = checkOptions(given, promptRules, "tokenize", ["tools", "reasoning"]);
    const prompt = checkPrompt(input, options);
    if (ArrayBuffer.isView(prompt)) checkTokens(prompt, this.info.vocabSize, "prompt");
    return abortable([this.#lifetime.signal], (signal) => this.#loaded.codec.encode(prompt, { ...options, signal }));
  }

  async detokenize(tokens: unknown): Promise<string> {
    this.#lifetime.signal.throwIfAborted();
    return this.#loaded.codec.decode(checkTokens(tokens, this.info.vocabSize, "tokens"));
  }

  stats(): ModelStats {
    this.#lifetime.signal.throwIfAborted();
    const { native, calls } = this.#loaded;
    return calls.stats(withAddon((addon) => addon.stats(native.handle)));
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#free();
    return this.#disposal;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  async #free(): Promise<void> {
    this.#lifetime.abort(new InferenceError("DISPOSED", "The model has been disposed of. Load it again to use it."));
    const { native, codec } = this.#loaded;
    await Promise.all([runJob((addon, address) => addon.disposeModel(...address, native.handle)), codec.dispose()]);
    release(native.handle);
  }
}
