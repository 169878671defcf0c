/** Knuth-Morris-Pratt, so that a long stop string costs no more per character than a short one. */
class Progress {
  /** How much of the stop string the text so far ends with. */
  matched = 0;
  readonly #borders: Int32Array;

  constructor(readonly stop: string) {
    this.#borders = new Int32Array(stop.length + 1);
    for (let i = 1; i < stop.length; i++) {
      this.advance(stop.charCodeAt(i));
      this.#borders[i + 1] = this.matched;
    }
    this.matched = 0;
  }

  advance(unit: number): void {
    while (this.matched > 0 && this.stop.charCodeAt(this.matched) !== unit) {
      this.matched = this.#borders[this.matched] as number;
    }
    if (this.stop.charCodeAt(this.matched) === unit) this.matched++;
  }
}

/**
 * Passes streamed text on up to the first stop string, holding back whatever may be the start of one. The match that
 * ends first wins, and of those the longest, so chunking never changes the result.
 */
export class StopMatcher {
  readonly #stops: Progress[];
  #held = "";
  #stopped = false;

  constructor(stops: readonly string[]) {
    // Half of a surrogate pair is not a character, so it is in no text.
    this.#stops = stops.filter((stop) => stop && !/\p{Surrogate}/u.test(stop)).map((stop) => new Progress(stop));
  }

  push(text: string): { text: string; stopped: boolean } {
    if (this.#stopped) return { text: "", stopped: true };
    const pending = this.#held + text;
    for (let i = this.#held.length; i < pending.length; i++) {
      let longest = 0;
      for (const progress of this.#stops) {
        progress.advance(pending.charCodeAt(i));
        if (progress.matched === progress.stop.length) longest = Math.max(longest, progress.matched);
      }
      if (longest > 0) {
        this.#stopped = true;
        this.#held = "";
        return { text: pending.slice(0, i + 1 - longest), stopped: true };
      }
    }
    let cut = pending.length - this.#stops.reduce((most, { matched }) => Math.max(most, matched), 0);
    if (/[\ud800-\udbff]/.test(pending.charAt(cut - 1))) cut--;
    this.#held = pending.slice(cut);
    return { text: pending.slice(0, cut), stopped: false };
  }

  /** What was held back and never became a stop string. */
  end(): string {
    const held = this.#held;
    this.#held = "";
    for (const progress of this.#stops) progress.matched = 0;
    return held;
  }
}
