import { type Budget, refusal } from "../limits.js";
import { codeOf } from "../text/chars.js";
import type { Expression } from "./parse.js";

/** What most tokens are made of. */
const COMMON_CHARS = "abcdefghijklmnopqrstuvwxyz ";

function waysOf(part: Expression): Expression[][] {
  if (part.kind !== "repeat") return part.kind === "choice" ? part.ways : [];
  const once = part.min <= 1 && part.max >= 1 ? [[part.body]] : [];
  return [...(part.min === 0 ? [[]] : []), ...once, ...(part.max >= 2 ? [[part.body, part.body]] : [])];
}

/** The longest run of `char` that each part can be, counted up to 1. Parts that cannot be one are left out. */
function runs(ways: Map<Expression, Expression[][]>, char: string, budget: Budget): Map<Expression, number> {
  const found = new Map<Expression, number>();
  const lengthOf = (part: Expression): number => {
    if (part.kind === "text") return [...part.text].every((other) => other === char) ? Math.sign(part.text.length) : -1;
    if (part.kind === "class") {
      const listed = char && part.ranges.some(([low, high]) => low <= codeOf(char) && codeOf(char) <= high);
      return char && listed !== part.negated ? 1 : -1;
    }
    const possible = ways.get(part)?.filter((way) => way.every((inner) => found.has(inner))) ?? [];
    return possible.some((way) => way.some((inner) => found.get(inner))) ? 1 : Math.sign(possible.length) - 1;
  };
  const parts = [...ways.keys()].reverse();
  for (let changed = true; changed; ) {
    changed = false;
    budget.step(parts.length / 4);
    for (const part of parts) {
      const length = lengthOf(part);
      if (length <= (found.get(part) ?? -1)) continue;
      found.set(part, length);
      changed = true;
    }
  }
  return found;
}

/** A rule on a cycle of `links` that takes one of the `marked` ones. */
function cycle(
  links: Map<Expression, Expression[]>,
  marked: [Expression, Expression][],
  budget: Budget,
): string | undefined {
  for (const [from, to] of marked) {
    const reached = new Set([to]);
    for (const part of reached) for (const next of links.get(part) ?? []) reached.add(next);
    budget.step(reached.size);
    if (reached.has(from)) for (const part of reached) if (part.kind === "choice" && part.name) return part.name;
  }
  return undefined;
}

/**
 * Refuses left recursion, as GBNF does, and a rule that can nest in itself with the same letter on both sides. A word
 * then has so many readings that one mask would hold up the model for seconds.
 */
export function checkRecursion(root: Expression, budget: Budget): void {
  const ways = new Map([[root, waysOf(root)]]);
  for (const own of ways.values()) for (const part of own.flat()) if (!ways.has(part)) ways.set(part, waysOf(part));
  for (const char of ["", ...COMMON_CHARS]) {
    const lengths = runs(ways, char, budget);
    const links = new Map<Expression, Expression[]>();
    const marked: [Expression, Expression][] = [];
    for (const [part, own] of ways) {
      const inner = own.flatMap((way) => {
        const blocked = way.findIndex((item) => !lengths.has(item));
        const reached = blocked < 0 ? way : char ? [] : way.slice(0, blocked + 1);
        const followed = char ? reached.findLastIndex((item) => lengths.get(item)) : reached.length;
        for (const item of reached.slice(0, Math.max(followed, 0))) marked.push([part, item]);
        return reached;
      });
      links.set(part, inner);
    }
    const name = cycle(links, marked, budget);
    if (name === undefined) continue;
    throw refusal(
      char
        ? `In grammar, "${name}" can nest in itself with "${char}" on both sides, which is too ambiguous. Put marks around the inner part.`
        : `In grammar, "${name}" leads to left recursion. Use repetition, as in: sum ::= term ("+" term)*`,
    );
  }
}
