import { abortable } from "../abort.js";
import type { Handle, NativeTensor } from "../addon.js";
import { abortSignal, checkOptions, integer, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { Abortable } from "../hub/index.js";
import { release, runJob, withAddon } from "../native.js";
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
}

const forwardRules = { logits: oneOf("last", "all"), signal: abortSignal };

export class ModelSession implements Session {
  readonly #model: Loaded;
  readonly #handle: Handle<"session">;
  readonly #lifetime = new AbortController();
  /** Settles when the engine has let go of every call so far, which may be after they have rejected. */
  #idle: Promise<unknown> = Promise.resolve();
  #length = 0;

  constructor(model: Loaded) {
    this.#model = model;
    this.#handle = withAddon((addon) => addon.openSession(model.native.handle));
  }

  get length(): number {
    return this.#length;
  }

  async forward(input: unknown, options?: unknown): Promise<Tensor> {
    const { handle, vocabSize, contextLength } = this.#model.native;
    const { logits, signal } = checkOptions(options, forwardRules, "forward");
    const tokens = checkTokens(input, vocabSize, "tokens");
    if (tokens.length === 0) throw new InferenceError("INVALID_ARGUMENT", "forward needs at least one token.");
    return this.#inTurn(signal, async (stop) => {
      const length = this.#length + tokens.length;
      if (length > contextLength) throw contextOverflow(`The session would have ${length} tokens`, contextLength);
      const spec = { session: this.#handle, keep: this.#length, tokens, allLogits: logits === "all" };
      const result = await runJob<NativeTensor>((addon, address) => addon.forward(...address, handle, spec), {
        signal: stop,
        discard: (tensor) => release(tensor.handle),
      });
      this.#length = length;
      return Tensor.adopt(result);
    });
  }

  rewind(length: unknown): Promise<void> {
    return this.#inTurn(undefined, async () => {
      this.#length = integer(0, this.#length)(length, "length");
    });
  }

  async dispose(): Promise<void> {
    this.#lifetime.abort(new InferenceError("DISPOSED", "The session has been disposed of. Start another."));
    await this.#idle;
    release(this.#handle);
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
