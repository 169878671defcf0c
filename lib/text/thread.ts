import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { InferenceError, messageOf } from "../errors.js";
import type { ByteVocabulary } from "./byte-vocabulary.js";
import type { Message, PromptOptions } from "./prompt.js";
import type { Answer, Loaded, Request } from "./worker.js";

// By way of the package's root, so that it is also found when a test runner loads this file from lib/.
const WORKER_FILE = join(__dirname, "../../dist/text/worker.js");

/**
 * The worker thread that holds one tokenizer. Building a tokenizer, rendering a template and collecting ids are all
 * synchronous in their libraries, and can each take far longer than an event loop may wait.
 */
export class TextThread {
  readonly #worker: Worker;
  readonly #pending = new Map<number, { resolve(value: unknown): void; reject(reason: unknown): void }>();
  #nextId = 0;
  #ended: InferenceError | undefined;

  constructor() {
    try {
      // The host's flags are not meant for this thread, and a small young generation keeps garbage from piling up.
      this.#worker = new Worker(WORKER_FILE, { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 2 } });
    } catch (cause) {
      const message = `Cannot start the tokenizer's thread (${messageOf(cause)}). Allow worker threads in this process.`;
      throw new InferenceError("NATIVE_LOAD_FAILED", message, { cause });
    }
    this.#worker.on("message", (answer: Answer) => {
      const call = this.#pending.get(answer.id);
      if ("value" in answer) call?.resolve(answer.value);
      else call?.reject(new InferenceError(answer.code, answer.message));
    });
    this.#worker.on("error", (cause) => {
      const advice = "Load the model again. If you use a bundler, keep mlx-inference out of the bundle.";
      this.#end(
        new InferenceError("INTERNAL", `The tokenizer's thread failed: ${messageOf(cause)}. ${advice}`, { cause }),
      );
    });
  }

  load(folder: string): Promise<Loaded> {
    return this.#call({ type: "load", id: this.#nextId++, folder });
  }

  readVocabulary(path: string): Promise<ByteVocabulary> {
    return this.#call({ type: "vocabulary", id: this.#nextId++, path });
  }

  encode(
    prompt: string | readonly Message[],
    options: PromptOptions,
    limit: number,
    signal: AbortSignal | undefined,
  ): Promise<Uint32Array> {
    return this.#call({ type: "encode", id: this.#nextId++, prompt, options, limit }, signal);
  }

  async close(): Promise<void> {
    this.#end(new InferenceError("DISPOSED", "The model was disposed. Load it again to use it."));
    await this.#worker.terminate();
  }

  #end(reason: InferenceError): void {
    this.#ended ??= reason;
    for (const call of this.#pending.values()) call.reject(this.#ended);
  }

  async #call<T>(request: Request, signal?: AbortSignal): Promise<T> {
    if (this.#ended) throw this.#ended;
    const { id } = request;
    const abort = () => {
      this.#pending.get(id)?.reject(signal?.reason);
      this.#worker.postMessage({ type: "cancel", id } satisfies Request);
    };
    signal?.addEventListener("abort", abort);
    this.#worker.ref();
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#pending.set(id, { resolve, reject });
        this.#worker.postMessage(request);
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      this.#pending.delete(id);
      // A thread that is ending stays referenced, or the process could leave while `close` is awaited.
      if (this.#pending.size === 0 && !this.#ended) this.#worker.unref();
    }
  }
}
