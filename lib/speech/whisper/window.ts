import type { Handle } from "../../addon/handles.js";
import type { Alignment, Decoded, DecodingSpec } from "../../addon/speech.js";
import { release, runJob } from "../../native.js";
import { POSITION_SAMPLES, POSITIONS_PER_SECOND } from "../samples.js";
import type { Whisper } from "./model.js";

export type Attempt = Pick<DecodingSpec, "maxTokens" | "temperature" | "width" | "seed">;

/** Up to 30 s of samples and, between `encode` and `release`, what the encoder made of them. */
export class Window {
  #handle: Handle<"window"> | undefined;
  #positions = 0;

  constructor(
    private readonly whisper: Whisper,
    readonly samples: Float32Array,
    private readonly signal: AbortSignal,
  ) {}

  /** Whether it was encoded with fewer positions than the model was trained on. */
  get shortened(): boolean {
    return this.#positions < this.whisper.native.windowPositions;
  }

  async encode(positions = Infinity): Promise<void> {
    const { native } = this.whisper;
    this.release();
    this.#positions = Math.min(positions, native.windowPositions);
    this.#handle = await runJob<Handle<"window">>(
      (addon, address) => addon.encodeWindow(...address, native.handle, this.samples, this.#positions),
      { signal: this.signal, discard: release },
    );
  }

  release(): void {
    if (this.#handle) release(this.#handle);
    this.#handle = undefined;
  }

  /** The probability of each of the model's languages. */
  weighLanguages(): Promise<Float32Array> {
    const { native, tokens, languages, vocabulary } = this.whisper;
    const candidates = Uint32Array.from(languages, (code) => vocabulary.control(code));
    const spec = { ...this.#after([tokens.start]), candidates };
    return runJob((addon, address) => addon.weighTokens(...address, native.handle, spec), { signal: this.signal });
  }

  /** `opening` is <|startoftranscript|> with the language and task, and `context` the text before it. */
  decode(context: number[], opening: number[], attempt: Attempt): Promise<Decoded> {
    const { native, tokens, vocabulary, suppress } = this.whisper;
    const before = context.length > 0 ? [tokens.previous, ...context] : [];
    const spec: DecodingSpec = {
      ...this.#after([...before, ...opening]),
      ...attempt,
      maxTokens: Math.min(attempt.maxTokens, native.contextLength - before.length - opening.length),
      startIndex: before.length,
      noSpeechToken: tokens.noSpeech,
      endToken: vocabulary.end,
      firstTimestamp: tokens.firstTimestamp,
      maxInitialTimestamp: POSITIONS_PER_SECOND,
      suppress,
    };
    return runJob((addon, address) => addon.decodeWindow(...address, native.handle, spec), { signal: this.signal });
  }

  align(opening: number[], text: number[]): Promise<Alignment> {
    const { native, tokens, vocabulary, alignmentHeads } = this.whisper;
    const spec = {
      ...this.#after([...opening, tokens.noTimestamps, ...text, vocabulary.end]),
      startIndex: opening.length,
      positions: Math.max(1, Math.floor(this.samples.length / POSITION_SAMPLES)),
      heads: alignmentHeads,
    };
    return runJob((addon, address) => addon.alignWindow(...address, native.handle, spec), { signal: this.signal });
  }

  #after(prompt: number[]) {
    return { window: this.#handle as Handle<"window">, prompt: Uint32Array.from(prompt) };
  }
}
