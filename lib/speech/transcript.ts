import type { AudioStream } from "../audio/index.js";

export interface Word {
  start: number;
  end: number;
  /** With the space before it, if there is one, and its punctuation. */
  text: string;
  probability: number;
}

/** Times are seconds in the original audio. */
export interface Segment {
  start: number;
  end: number;
  /** With the space before it, if there is one. */
  text: string;
  words?: Word[];
}

export interface Transcript {
  text: string;
  /** The model's code for it, such as "en". "und" if none was given and nothing was said. */
  language: string;
  duration: number;
  segments: Segment[];
}

export type TranscriptEvent =
  | { type: "partial"; text: string }
  | { type: "segment"; segment: Segment }
  | { type: "finish"; transcript: Transcript };

export interface TranscribeProgress {
  seconds: number;
  totalSeconds: number;
}

export function textOf(parts: readonly { text: string }[]): string {
  return parts.map((part) => part.text).join("");
}

/** Collects one call's segments and reports them, with times that never go back nor pass the end of the audio. */
export class TranscriptWriter {
  readonly #segments: Segment[] = [];
  #clock = 0;
  #reported = 0;
  #partial = "";

  constructor(
    private readonly audio: Pick<AudioStream, "totalSeconds">,
    private readonly options: { words?: boolean; onProgress?(progress: TranscribeProgress): void },
    private readonly emit: (event: TranscriptEvent) => void,
    private readonly signal: AbortSignal,
  ) {}

  add(segments: Segment[]): void {
    for (const given of segments) {
      const start = this.#advance(given.start);
      const words = (this.options.words ? given.words : undefined)?.map(
        ({ start, end, text, probability }): Word => ({
          start: this.#advance(start),
          end: this.#advance(end),
          text,
          probability,
        }),
      );
      const segment: Segment = { start, end: this.#advance(given.end), text: given.text, ...(words && { words }) };
      this.#segments.push(segment);
      this.#partial = "";
      this.emit({ type: "segment", segment });
    }
  }

  /** What follows the last segment, for now. */
  partial(text: string): void {
    if (text || this.#partial) this.emit({ type: "partial", text });
    this.#partial = text;
  }

  progress(seconds: number): void {
    if (seconds <= this.#reported || seconds >= this.audio.totalSeconds) return;
    this.#reported = seconds;
    this.#report(seconds);
  }

  finish(language: string): Transcript {
    const duration = this.audio.totalSeconds;
    this.#report(duration);
    return { text: textOf(this.#segments).trim(), language, duration, segments: this.#segments };
  }

  #report(seconds: number): void {
    this.signal.throwIfAborted();
    this.options.onProgress?.({ seconds, totalSeconds: this.audio.totalSeconds });
  }

  #advance(seconds: number): number {
    this.#clock = Math.max(this.#clock, Math.min(Math.round(seconds * 1000) / 1000, this.audio.totalSeconds));
    return this.#clock;
  }
}
