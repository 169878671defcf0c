import { MAX_REGEX_CHARACTERS } from "../limits.js";
import { breadth, type Item, type Rule, type Rules } from "../rules.js";
import { ANY_CHAR, codeOf, common, inverted, joined } from "../text/chars.js";
import { regexRule } from "../text/emit.js";
import { type Expression, parseGbnf } from "./parse.js";
import { checkRecursion } from "./recursion.js";

/** An expression without recursion, as a regex. `size` is its length once every count is written out. */
interface Regular {
  source: string;
  size: number;
  depth: number;
}

const MAX_SIZE = 5000;
const MAX_DEPTH = 40;
/** XGrammar writes out this many copies of a class with a large count. */
const UNROLLED = 256;

function escaped(code: number): string {
  if (code > 0xffff) return `\\u{${code.toString(16)}}`;
  return /[a-z\d ]/i.test(String.fromCharCode(code))
    ? String.fromCharCode(code)
    : `\\u${code.toString(16).padStart(4, "0")}`;
}

function combined(parts: (Regular | undefined)[], separator: string): Regular | undefined {
  const all = { source: "", size: 0, depth: 0 };
  for (const [index, part] of parts.entries()) {
    if (!part) return undefined;
    all.source += (index ? separator : "") + part.source;
    all.size += part.size;
    all.depth = Math.max(all.depth, part.depth);
  }
  return all.size <= MAX_SIZE && all.source.length <= MAX_REGEX_CHARACTERS ? all : undefined;
}

function group(inner: Regular | undefined, counts = "", copies = 1): Regular | undefined {
  if (!inner || inner.depth >= MAX_DEPTH || inner.size * copies > MAX_SIZE) return undefined;
  return { source: `(?:${inner.source})${counts}`, size: Math.max(inner.size, 1) * copies, depth: inner.depth + 1 };
}

/**
 * XGrammar tries at each step every token that runs past the end of a rule, which in `char*` is nearly all of them. So
 * each stretch without recursion becomes one automaton, which leads straight on to what follows it.
 */
export function gbnfRule(rules: Rules, source: string): Rule {
  const regulars = new Map<Expression, Regular | undefined>();
  const names = new Map<Expression, number>();

  function regular(part: Expression, depth = 0): Regular | undefined {
    if (regulars.has(part) || depth > MAX_DEPTH) return regulars.get(part);
    // Until it is known, so that it is what recursion finds.
    regulars.set(part, undefined);
    regulars.set(
      part,
      translate(part, (inner) => regular(inner, depth + 1)),
    );
    return regulars.get(part);
  }

  function translate(part: Expression, inner: (part: Expression) => Regular | undefined): Regular | undefined {
    if (part.kind === "choice")
      return group(
        combined(
          part.ways.map((way) => combined(way.map(inner), "")),
          "|",
        ),
      );
    if (part.kind === "repeat") {
      const endless = part.max === Infinity;
      return group(inner(part.body), `{${part.min},${endless ? "" : part.max}}`, endless ? part.min + 1 : part.max);
    }
    if (part.kind === "text") {
      return {
        source: Array.from(part.text, (char) => escaped(codeOf(char))).join(""),
        size: part.text.length,
        depth: 0,
      };
    }
    const ranges = part.ranges.map((range) => range.map(escaped).join("-")).join("");
    return { source: `[${part.negated ? "^" : ""}${ranges}]`, size: 1, depth: 0 };
  }

  function sequence(way: Expression[], then: Item[] = []): Item[] {
    let rest = then;
    for (let end = way.length; end > 0; ) {
      let start = end - 1;
      let stretch = regular(way[start] as Expression);
      while (stretch && start > 0) {
        const longer = combined([regular(way[start - 1] as Expression), stretch], "");
        if (!longer) break;
        stretch = longer;
        start--;
      }
      const parts = way.slice(start, end);
      const following = rest.length > 1 ? [rules.add([rest])] : rest;
      if (parts.every((part) => part.kind === "text"))
        rest = [rules.text(parts.map(({ text }) => text).join("")), ...following];
      else if (stretch) rest = [regexRule(rules, { source: stretch.source, flags: "u" }, following)];
      else rest = [recursive(parts[0] as Expression), ...following];
      end = start;
    }
    return rest;
  }

  function recursive(part: Expression): Rule {
    if (!names.has(part)) names.set(part, names.size);
    return rules.share(`expression ${names.get(part)}`, () => {
      if (part.kind === "repeat") return [repetition(part)];
      return (part.kind === "choice" ? part.ways : [[part]]).map((way) => sequence(way));
    });
  }

  function repetition({ body, min, max }: Expression & { kind: "repeat" }): Item[] {
    if (body.kind === "class") {
      const chars = common(body.negated ? inverted(joined(body.ranges)) : joined(body.ranges), ANY_CHAR);
      rules.budget.walk(UNROLLED * breadth(chars));
      if (chars.length > 0) return [`${rules.chars(chars)}{${min},${max === Infinity ? "" : max}}`];
    }
    if (max < Infinity || body.kind !== "choice") return rules.repeat(recursive(body), min, max);
    const loop = rules.add();
    loop.ways = [[], ...body.ways.map((way) => sequence(way, [loop]))];
    return rules.repeat(recursive(body), min, min, [loop]);
  }

  const root = parseGbnf(source, rules.budget);
  const whole = regular(root);
  if (whole) return regexRule(rules, { source: whole.source, flags: "u" });
  checkRecursion(root, rules.budget);
  return recursive(root);
}
