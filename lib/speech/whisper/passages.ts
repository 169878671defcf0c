import { POSITIONS_PER_SECOND } from "../samples.js";
import type { Segment } from "../transcript.js";

/** A segment with the tokens that it was read from, timestamps included. */
export interface Passage extends Segment {
  tokens: number[];
}

export interface Reading {
  /** Seconds from the start of the window, which they may overrun. */
  passages: Omit<Passage, "text">[];
  /**
   * "closed": the model ended on a lone timestamp, to say that no speech follows. "open": it began another passage after
   * the last, and left it to the next window. "untimed": it gave neither sign, and its text stands for the whole window.
   */
  ending: "closed" | "open" | "untimed";
}

/** Splits a window's tokens wherever two timestamps meet: one ends a passage, and the other starts the next. */
export function readTimestamps(tokens: number[], firstTimestamp: number, windowSeconds: number): Reading {
  const isTime = (token: number | undefined) => token !== undefined && token >= firstTimestamp;
  const timeOf = (token = firstTimestamp) => Math.max(0, token - firstTimestamp) / POSITIONS_PER_SECOND;
  const closed = tokens.length > 1 && isTime(tokens.at(-1)) && !isTime(tokens.at(-2));
  const cuts = [...tokens.keys()].filter((i) => isTime(tokens[i - 1]) && isTime(tokens[i]));
  if (cuts.length === 0) {
    const end = timeOf(tokens.findLast(isTime));
    return {
      passages: [{ start: 0, end: closed && end ? end : windowSeconds, tokens }],
      ending: closed ? "closed" : "untimed",
    };
  }
  if (closed) cuts.push(tokens.length);
  const passages = cuts.map((cut, i) => {
    const own = tokens.slice(cuts[i - 1] ?? 0, cut);
    return { start: timeOf(own[0]), end: timeOf(own.at(-1)), tokens: own };
  });
  return { passages, ending: closed ? "closed" : "open" };
}
