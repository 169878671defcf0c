import { anyOf } from "../text/controls.js";

/** A set of strings to look for in a stream. Of two that begin at the same place, the longer wins. */
export class Needles {
  readonly all: readonly string[];
  #pattern: RegExp | undefined;

  constructor(needles: readonly string[]) {
    this.all = needles.filter(Boolean).sort((a, b) => b.length - a.length);
  }

  find(text: string): RegExpExecArray | null {
    this.#pattern ??= anyOf(this.all, "");
    return this.#pattern.exec(text);
  }

  /** Whether more text could make a needle of `text`, or a longer one. */
  mayGrowFrom(text: string): boolean {
    return this.all.some((needle) => needle.length > text.length && needle.startsWith(text));
  }

  /** Where the unfinished needle that ends `text` begins, if that is no later than `last`. */
  unfinishedIn(text: string, last: number): number | undefined {
    for (let at = Math.max(0, text.length - (this.all[0]?.length ?? 0)); at <= last; at++) {
      if (this.mayGrowFrom(text.slice(at))) return at;
    }
    return undefined;
  }
}

/** Pauses whenever it needs more text. */
export type Reading<T = void> = Generator<void, T>;

/** The unread part of a stream. What its readings find does not depend on how the stream was cut. */
export class Cursor {
  text = "";
  ended = false;

  take(length = this.text.length): string {
    const taken = this.text.slice(0, length);
    this.text = this.text.slice(length);
    return taken;
  }

  /** False if the stream has ended and nothing is left. */
  *more(): Reading<boolean> {
    while (!this.text && !this.ended) yield;
    return this.text !== "";
  }

  /** The needle that comes next, which stays unread. */
  *peek(needles: Needles): Reading<string | undefined> {
    while (!this.ended && needles.mayGrowFrom(this.text)) yield;
    return needles.all.find((needle) => this.text.startsWith(needle));
  }

  /** Reads the needle that comes next, if one does. */
  *accept(needles: Needles): Reading<string | undefined> {
    const needle = yield* this.peek(needles);
    this.take(needle?.length ?? 0);
    return needle;
  }

  /** Reads for as long as `run`, an anchored pattern for any number of some characters, matches. */
  *span(run: RegExp): Reading<string> {
    let span = "";
    while (yield* this.more()) {
      span += this.take(run.exec(this.text)?.[0].length ?? 0);
      if (this.text) break;
    }
    return span;
  }

  /** Hands on the text before the next needle as it comes, and leaves that needle unread. Undefined at the end. */
  *until(needles: Needles, sink: (text: string) => void): Reading<string | undefined> {
    for (;;) {
      const match = needles.find(this.text);
      const unfinished = this.ended ? undefined : needles.unfinishedIn(this.text, match?.index ?? this.text.length - 1);
      const before = this.take(unfinished ?? match?.index);
      if (before) sink(before);
      if (match && unfinished === undefined) return match[0];
      if (this.ended) return undefined;
      yield;
    }
  }
}
