import { Worker } from "node:worker_threads";
import { onAbort } from "../abort.js";
import { InferenceError, messageOf } from "../errors.js";
import { workerFile } from "../package-files.js";
import type { Answer, Question } from "./worker-server.js";

/** `file` is a path within dist/. Errors call it `owner`'s thread. */
export function startThread(file: string, owner: string, workerData?: unknown): Worker {
  const path = workerFile(file);
  try {
    // The host's flags are not meant for this thread, and a small young generation keeps garbage from piling up.
    return new Worker(path, { workerData, execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 2 } });
  } catch (cause) {
    const message = `Cannot start the ${owner}'s thread (${messageOf(cause)}). Allow worker threads in this process.`;
    throw new InferenceError("NATIVE_LOAD_FAILED", message, { cause });
  }
}

/** A worker thread, which keeps the process alive only while a call is pending. */
export class WorkerClient<Request> {
  readonly #worker: Worker;
  readonly #pending = new Map<number, { resolve(value: unknown): void; reject(reason: unknown): void }>();
  #nextId = 0;
  #ended: InferenceError | undefined;

  /** The module in `file` calls `serve`. */
  constructor(file: string, owner = "tokenizer") {
    this.#worker = startThread(file, owner);
    this.#worker.on("message", (answer: Answer) => {
      const call = this.#pending.get(answer.id);
      if ("value" in answer) call?.resolve(answer.value);
      else call?.reject(new InferenceError(answer.code, answer.message));
    });
    this.#worker.on("error", (cause) => {
      const advice = "Load the model again. If you use a bundler, keep mlx-inference out of the bundle.";
      this.#end(
        new InferenceError("INTERNAL", `The ${owner}'s thread failed: ${messageOf(cause)}. ${advice}`, { cause }),
      );
    });
  }

  async call<T>(request: Request, signal?: AbortSignal, transfer: ArrayBuffer[] = []): Promise<T> {
    if (this.#ended) throw this.#ended;
    signal?.throwIfAborted();
    const id = this.#nextId++;
    const abort = () => {
      this.#pending.get(id)?.reject(signal?.reason);
      this.#worker.postMessage({ cancel: id } satisfies Question<Request>);
    };
    const unwatch = onAbort(signal, abort);
    this.#worker.ref();
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#pending.set(id, { resolve, reject });
        this.#worker.postMessage({ id, request } satisfies Question<Request>, transfer);
      });
    } finally {
      unwatch();
      this.#pending.delete(id);
      // A thread that is ending stays referenced, or the process could leave while `close` is awaited.
      if (this.#pending.size === 0 && !this.#ended) this.#worker.unref();
    }
  }

  /** Pending and later calls reject with DISPOSED. */
  async close(): Promise<void> {
    this.#end(new InferenceError("DISPOSED", "The model was disposed. Load it again to use it."));
    await this.#worker.terminate();
  }

  #end(reason: InferenceError): void {
    this.#ended ??= reason;
    for (const call of this.#pending.values()) call.reject(this.#ended);
  }
}
