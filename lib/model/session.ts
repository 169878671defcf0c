import { abortable } from "../abort.js";
import type { Handle } from "../addon/handles.js";
import type { NativeTensor } from "../addon/tensors.js";
import { abortSignal, absolutePath, checkOptions, integer, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { Abortable } from "../hub/index.js";
import { release } from "../native.js";
import { Tensor } from "../tensor/tensor.js";
import { checkTokens, contextOverflow, type Loaded } from "./loaded.js";
import type { Resource } from "./resource.js";

/** Token-level control of one sequence. Its calls run in the order in which they were made. */
export interface Session extends Resource {
  readonly length: number;
  /**
   * Appends tokens. Float32 logits: [vocab] for the last one, or [tokens, vocab] with "all". A call that fails or is
   * aborted appends nothing.
   */
  forward(tokens: ArrayLike<number>, options?: { logits?: "last" | "all" | undefined } & Abortable): Promise<Tensor>;
  /** Keeps the first `length` tokens. */
  rewind(length: number): Promise<void>;
  /** A session with the same tokens. With the paged layout the two share their cache, so this costs next to nothing. */
  fork(): Promise<Session>;
  /** Writes the tokens and their cache for `Model.loadSession`. The file is replaced in one step. */
  save(path: string): Promise<void>;
}

type SavedSession = { handle: Handle<"session">; length: number };

const forwardRules = { logits: oneOf("last", "all"), signal: abortSignal };

export class ModelSession implements Session {
  readonly #model: Loaded;
  readonly #handle: Handle<"session">;
  readonly #lifetime = new AbortController();
  /** Settles when the engine has let go of every call so far, which may be after they have rejected. */
  #idle: Promise<unknown> = Promise.resolve();
  #length: number;

  private constructor(model: Loaded, handle: Handle<"session">, length: number) {
    this.#model = model;
    this.#handle = handle;
    this.#length = length;
  }

  static open(model: Loaded): Session {
    const handle = model.engine.withAddon((addon) => addon.openSession(model.native.handle));
    return new ModelSession(model, handle, 0);
  }

  static load(model: Loaded, path: string): Promise<Session> {
    return abortable([model.lifetime], async (signal) => {
      const { handle, length } = await model.engine.runJob<SavedSession>(
        (addon, address) => addon.loadSession(...address, model.native.handle, path),
        { signal, discard: (saved) => model.engine.release(saved.handle) },
      );
      if (length <= model.native.contextLength) return new ModelSession(model, handle, length);
      model.engine.release(handle);
      throw contextOverflow(`The session in ${path} has ${length} tokens`, model.native.contextLength);
    });
  }

  get length(): number {
    return this.#length;
  }

  async forward(input: unknown, options?: unknown): Promise<Tensor> {
    const { handle, vocabSize, contextLength } = this.#model.native;
    const { logits, signal } = checkOptions(options, forwardRules, "forward");
    const tokens = checkTokens(input, vocabSize, "tokens");
    if (tokens.length === 0) throw new InferenceError("INVALID_ARGUMENT", "forward needs at least one token.");
    const call = this.#inTurn(signal, async (stop) => {
      const length = this.#length + tokens.length;
      if (length > contextLength) throw contextOverflow(`The session would have ${length} tokens`, contextLength);
      const spec = { session: this.#handle, keep: this.#length, tokens, allLogits: logits === "all" };
      const result = await this.#model.engine.runJob<NativeTensor>(
        (addon, address) => addon.forward(...address, handle, spec),
        {
          signal: stop,
          discard: (tensor) => release(tensor.handle),
        },
      );
      this.#length = length;
      return Tensor.adopt(result);
    });
    return this.#model.calls.track(call);
  }

  rewind(length: unknown): Promise<void> {
    return this.#inTurn(undefined, async () => {
      this.#length = integer(0, this.#length)(length, "length");
    });
  }

  fork(): Promise<Session> {
    return this.#inTurn(undefined, async (signal) => {
      const handle = await this.#model.engine.runJob<Handle<"session">>(
        (addon, address) => addon.forkSession(...address, this.#model.native.handle, this.#handle, this.#length),
        { signal, discard: (late) => this.#model.engine.release(late) },
      );
      return new ModelSession(this.#model, handle, this.#length);
    });
  }

  async save(given: unknown): Promise<void> {
    const path = absolutePath(given, "path");
    const { handle } = this.#model.native;
    await this.#inTurn(undefined, (signal) =>
      this.#model.engine.runJob(
        (addon, address) => addon.saveSession(...address, handle, this.#handle, this.#length, path),
        { signal },
      ),
    );
  }

  async dispose(): Promise<void> {
    this.#lifetime.abort(new InferenceError("DISPOSED", "The session has been disposed of. Start another."));
    await this.#idle;
    this.#model.engine.release(this.#handle);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #inTurn<T>(signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return abortable([signal, this.#lifetime.signal, this.#model.lifetime], (stop) => {
      const result = this.#idle.then(() => {
        stop.throwIfAborted();
        return work(stop);
      });
      const ignore = () => {};
      this.#idle = result.then(ignore, ignore);
      return result;
    });
  }
}
