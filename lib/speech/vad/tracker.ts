import { samplesOf } from "../samples.js";
import type { Frame } from "./frames.js";

export const THRESHOLD = 0.5;
const MIN_SILENCE = samplesOf(0.1);

/** Silero's rule: speech starts at the threshold, and ends once the chance has stayed well below it for 100 ms. */
export class SpeechTracker {
  /** In samples. Undefined outside speech. */
  startedAt: number | undefined;
  #quietSince: number | undefined;

  constructor(private readonly threshold = THRESHOLD) {}

  /** Returns the span that this frame ends, if any. */
  push({ start: now, chance }: Omit<Frame, "samples">): { start: number; end: number } | undefined {
    if (chance >= this.threshold) {
      this.startedAt ??= now;
      this.#quietSince = undefined;
    } else if (this.startedAt !== undefined && chance < Math.max(this.threshold - 0.15, 0.01)) {
      this.#quietSince ??= now;
      if (now - this.#quietSince < MIN_SILENCE) return undefined;
      const span = { start: this.startedAt, end: this.#quietSince };
      this.startedAt = this.#quietSince = undefined;
      return span;
    }
    return undefined;
  }
}
