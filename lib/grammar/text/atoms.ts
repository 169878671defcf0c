import type { Budget } from "../limits.js";
import { type Chars, codeOf, joined, LAST_CHAR } from "./chars.js";

const FIRST_ASTRAL = 0x10000;
/** The steps that a search through 65,536 characters is worth. */
const PLANE_STEPS = 1500;

function span(low: number, high: number): string {
  const pieces: string[] = [];
  for (let from = low; from <= high; from += 4096) {
    const codes: number[] = [];
    for (let code = from; code <= Math.min(high, from + 4095); code++) codes.push(code);
    pieces.push(String.fromCodePoint(...codes));
  }
  return pieces.join("");
}

/** Split where the halves of surrogate pairs would meet. */
let basic: string[] | undefined;

function search(pattern: RegExp, text: string, width: number): [number, number][] {
  const first = codeOf(text);
  return Array.from(text.matchAll(pattern), ({ index, 0: run }) => [
    first + index / width,
    first + (index + run.length) / width - 1,
  ]);
}

/**
 * The characters that one atom of a regex matches, or the UTF-16 units without a Unicode flag. V8 is asked, so that
 * case folding, properties and set operations mean what they do in JavaScript.
 */
export function atomReader(flags: string, budget: Budget): (atom: string) => Chars {
  const known = new Map<string, Chars>();
  let astral: string | undefined;
  return (atom) => {
    const seen = known.get(atom);
    if (seen) return seen;
    budget.step(PLANE_STEPS);
    // A longer run could overflow V8's backtracking stack.
    const pattern = new RegExp(`(?:${atom}){1,4096}`, `g${flags.replace(/[^isuv]/g, "")}`);
    basic ??= [span(0, 0xdbff), span(0xdc00, 0xffff)];
    let ranges = basic.flatMap((text) => search(pattern, text, 1));
    if (/[uv]/.test(flags) && /\\p|\\u\{|\\ud|[\ud800-\udfff]/i.test(atom)) {
      budget.step(32 * PLANE_STEPS);
      astral ??= span(FIRST_ASTRAL, LAST_CHAR);
      ranges = ranges.concat(search(pattern, astral, 2));
    } else if (/[uv]/.test(flags) && pattern.test(String.fromCodePoint(LAST_CHAR))) {
      ranges.push([FIRST_ASTRAL, LAST_CHAR]);
    }
    const chars = joined(ranges);
    known.set(atom, chars);
    return chars;
  };
}
