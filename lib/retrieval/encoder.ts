import { abortable, onAbort } from "../abort.js";
import type { NativeEncoder, TextsSpec } from "../addon/encoders.js";
import { disposed, InferenceError } from "../errors.js";
import { release, runJob } from "../native.js";
import { Slots } from "../slots.js";
import type { Framed } from "./frame.js";
import type { Tokenizer } from "./tokenizer.js";

export interface EncoderInfo {
  modelType: string;
  /** In memory, after any quantization. */
  weightBytes: number;
  /** "cpu", "metal" or "cuda". */
  device: string;
}

export interface Work {
  texts: readonly string[];
  /** How many characters go to the model with each text. */
  extra: number;
  /** How many tokens at the start of each input a mean leaves out. */
  skipped: number;
  prepare(text: string, index: number, signal: AbortSignal): Promise<Framed>;
  /** `row` is a view of a larger array. */
  take(row: Float32Array, index: number): void;
}

/** A call is fed to the model in pieces of about this many characters. */
const PIECE = 8192;
/** Stands for a text's special tokens and its result. */
const CHARACTERS_PER_TEXT = 32;
/** Of one call: while the model has two, the next is tokenized. */
const PIECES_PER_CALL = 3;
/** Of all calls. More than one call may take, so a short call does not wait for a long one. */
const PIECES = 8;
const MAX_CALLS = 100_000;

function pack(inputs: Framed[], skipped: number): TextsSpec {
  const lengths = Uint32Array.from(inputs, ({ length }) => length);
  const tokens = new Uint32Array(lengths.reduce((sum, length) => sum + length, 0));
  let end = 0;
  for (const part of inputs.flatMap(({ parts }) => parts)) {
    tokens.set(part, end);
    end += part.length;
  }
  return { tokens, lengths, firstLengths: Uint32Array.from(inputs, ({ firstLength }) => firstLength), skipped };
}

/** What an embedder and a reranker share: the weights, the tokenizer, and the calls that are under way. */
export class Encoder {
  readonly info: EncoderInfo;
  readonly #slots = new Slots(PIECES * PIECE);
  readonly #running = new Set<Promise<unknown>>();
  readonly #lifetime = new AbortController();
  #disposal: Promise<void> | undefined;
  #warned = false;

  constructor(
    readonly native: NativeEncoder,
    readonly tokenizer: Tokenizer,
  ) {
    this.info = Object.freeze({ modelType: native.modelType, weightBytes: native.weightBytes, device: native.device });
  }

  /** Runs one public call, which `dispose` cancels and waits for. */
  call<T>(signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const lifetime = this.#lifetime.signal;
    // A signal of its own would double the cost of a call with one short text.
    return signal ? abortable([signal, lifetime], (either) => this.#track(work, either)) : this.#track(work, lifetime);
  }

  /** Waits for room to work on a text of this length. */
  admit<T>(characters: number, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return this.#slots.hold(Math.min(characters + CHARACTERS_PER_TEXT, PIECE), signal, work);
  }

  async run(work: Work, signal: AbortSignal): Promise<void> {
    const { texts, extra } = work;
    let next = 0;
    const feed = async (signal: AbortSignal) => {
      while (next < texts.length) {
        const start = next;
        let size = 0;
        while (next < texts.length && size < PIECE) size += (texts[next++]?.length ?? 0) + extra + CHARACTERS_PER_TEXT;
        const end = next;
        await this.admit(size, signal, () => this.#runPiece(work, start, end, signal));
      }
    };
    if (texts.length === 1) return feed(signal);
    const failure = new AbortController();
    signal.throwIfAborted();
    const unwatch = onAbort(signal, () => failure.abort(signal.reason));
    const lane = () => feed(failure.signal).catch((error) => failure.abort(error));
    await Promise.all(Array.from({ length: PIECES_PER_CALL }, lane));
    unwatch();
    failure.signal.throwIfAborted();
  }

  /** Called for an input that does not fit. The warning is for a caller who has not chosen. */
  overflow(what: string, maxTokens: number, choice: "truncate" | "error" | undefined): void {
    if (choice === "truncate" || (!choice && this.#warned)) return;
    const fault = `${what} is longer than the ${maxTokens} tokens that the model reads`;
    if (choice) throw new InferenceError("CONTEXT_OVERFLOW", `${fault}. Split it, or pass overflow: "truncate".`);
    this.#warned = true;
    const advice = 'Split long texts, or pass overflow as "truncate" or "error".';
    process.emitWarning(`${fault}, so it was cut short. ${advice}`, { code: "MLX_INFERENCE_TRUNCATED" });
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#free();
    return this.#disposal;
  }

  async #track<T>(work: (signal: AbortSignal) => Promise<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    if (this.#running.size >= MAX_CALLS) {
      const advice = "Wait for some to finish, or pass many texts in one call.";
      throw new InferenceError("QUEUE_FULL", `${MAX_CALLS} calls are under way already. ${advice}`);
    }
    const running = work(signal);
    this.#running.add(running);
    try {
      return await running;
    } finally {
      this.#running.delete(running);
    }
  }

  async #runPiece(work: Work, start: number, end: number, signal: AbortSignal): Promise<void> {
    const { handle, dimensions } = this.native;
    const inputs = await Promise.all(
      work.texts.slice(start, end).map((text, i) => work.prepare(text, start + i, signal)),
    );
    const spec = pack(inputs, work.skipped);
    const rows = await runJob<Float32Array>((addon, address) => addon.encodeTexts(...address, handle, spec), {
      signal,
    });
    for (let i = 0; i < end - start; i++) work.take(rows.subarray(i * dimensions, (i + 1) * dimensions), start + i);
  }

  async #free(): Promise<void> {
    this.#lifetime.abort(disposed("model"));
    await Promise.allSettled(this.#running);
    await this.tokenizer.close();
    await runJob((addon, address) => addon.disposeEncoder(...address, this.native.handle));
    release(this.native.handle);
  }
}
