import { refusal } from "./limits.js";
import type { Item, Rule, Rules } from "./rules.js";
import { ANY_CHAR, type Chars, codeOf, common, inverted, joined, LAST_CHAR } from "./text/chars.js";

const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
const MAX_COUNT = 1_000_000;
/** XGrammar writes out this many copies of a class at most, twice over, and counts beyond. */
const UNROLLED = 128;

/** Reads GBNF as llama.cpp does. It is parsed here, so that none of XGrammar's own additions get through. */
export function parseGbnf(source: string, rules: Rules): Rule {
  const named = new Map<string, { rule: Rule; at: number; defined: boolean }>();
  let at = 0;

  function fail(problem: string, place = at): never {
    const lines = source.slice(0, place).split("\n");
    const near = JSON.stringify(source.slice(place, place + 24).split("\n")[0]);
    throw refusal(`grammar is not GBNF: ${problem} in line ${lines.length}, at ${near}.`);
  }

  function take(pattern: RegExp): RegExpExecArray | undefined {
    rules.budget.step();
    pattern.lastIndex = at;
    const match = pattern.exec(source);
    if (match) at = pattern.lastIndex;
    return match ?? undefined;
  }

  function token(pattern: RegExp): RegExpExecArray | undefined {
    while (take(/\s+|#.*/y));
    return take(pattern);
  }

  function entry(name: string) {
    const known = named.get(name) ?? { rule: rules.add(), at: at - name.length, defined: false };
    named.set(name, known);
    return known;
  }

  function char(): number {
    const start = at;
    const match = take(/\\(?:(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|([nrt]|[^\w\s]))|([^\\])/uy);
    if (!match) fail(at < source.length ? "an unknown escape" : "a string or a class is not closed");
    const [, hex, mark, plain] = match;
    const code = hex ? Number.parseInt(hex.slice(1), 16) : codeOf(mark ? (ESCAPES[mark] ?? mark) : (plain as string));
    if (code > LAST_CHAR || (code >= 0xd800 && code <= 0xdfff)) fail("a code that is no character", start);
    return code;
  }

  function charClass(): Chars {
    const negated = take(/\^/y);
    const ranges: [number, number][] = [];
    while (!take(/\]/y)) {
      const start = at;
      const low = char();
      const high = take(/-(?!\])/y) ? char() : low;
      if (high < low) fail("a range runs backwards", start);
      ranges.push([low, high]);
    }
    return common(negated ? inverted(joined(ranges)) : joined(ranges), ANY_CHAR);
  }

  function counts(): [min: number, max: number] | undefined {
    const [mark, low, comma, high] = token(/[*+?]|\{\s*(?=[\d,])(\d*)\s*(?:(,)\s*(\d*)\s*)?\}/y) ?? [];
    if (!mark) return undefined;
    if (low === undefined) return [Number(mark === "+"), mark === "?" ? 1 : Infinity];
    const [min, max] = [Number(low), comma ? Number(high || Infinity) : Number(low)];
    if (min > max || Number(high || low) > MAX_COUNT)
      fail(`counts must rise, to ${MAX_COUNT} at most`, at - mark.length);
    return [min, max];
  }

  function repeatedChars(chars: Chars): Item[] {
    if (chars.length === 0) return [rules.add()];
    const [min, max] = counts() ?? [1, 1];
    if (max === 0) return [];
    const copies = max === Infinity ? min + 1 : max;
    const item = rules.chars(chars, copies > UNROLLED ? 2 * UNROLLED : copies);
    if (max === Infinity) return min ? [min === 1 ? item : `${item}{${min}}`, `${item}*`] : [`${item}*`];
    return [min === 1 && max === 1 ? item : `${item}{${min},${max}}`];
  }

  function element(depth: number): Item[] | undefined {
    if (token(/"/y)) {
      let text = "";
      while (!take(/"/y)) text += String.fromCodePoint(char());
      return text ? [rules.text(text)] : [];
    }
    if (take(/\[/y)) return repeatedChars(charClass());
    if (take(/\./y)) return repeatedChars(ANY_CHAR);
    if (take(/\(/y)) {
      const group = rules.add(ways(depth + 1));
      return token(/\)/y) ? [group] : fail("expected )");
    }
    const name = take(/[\w-]+(?![\w-]|\s*::=|\[[^\]\n]*\]\s*::=)/y)?.[0];
    return name ? [entry(name).rule] : undefined;
  }

  function ways(depth: number): Item[][] {
    rules.budget.nest(depth);
    const result: Item[][] = [];
    do {
      const way: Item[] = [];
      for (let items = element(depth); items; items = element(depth)) {
        for (let range = counts(); range; range = counts()) items = rules.repeat(rules.add([items]), ...range);
        way.push(...items);
      }
      result.push(way);
    } while (token(/\|/y));
    return result;
  }

  while (!token(/$/y)) {
    const name = take(/[\w-]+/y)?.[0] ?? fail("expected a rule");
    const rule = entry(name);
    if (!token(/::=/y)) fail("expected ::= (rules take no options)");
    if (rule.defined) fail(`"${name}" is defined twice`);
    rule.defined = true;
    rule.rule.ways = ways(0);
  }
  for (const [name, rule] of named) if (!rule.defined) fail(`"${name}" is not defined`, rule.at);
  const root = named.get("root");
  if (!root) throw refusal('grammar has no rule named "root". Add one: the answer starts there.');
  return root.rule;
}
