import { type Budget, refusal } from "../limits.js";
import { codeOf, LAST_CHAR } from "../text/chars.js";

export type Expression =
  | { kind: "text"; text: string }
  | { kind: "class"; negated: boolean; ranges: [low: number, high: number][] }
  | { kind: "repeat"; body: Expression; min: number; max: number }
  | Choice;

/** A group or a rule. Rules may contain themselves. */
export interface Choice {
  kind: "choice";
  name?: string;
  ways: Expression[][];
}

const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
const MAX_COUNT = 1_000_000;

/** Reads llama.cpp's GBNF, and gives its root. None of XGrammar's additions get through. */
export function parseGbnf(source: string, budget: Budget): Choice {
  const rules = new Map<string, { rule: Choice; at: number }>();
  let at = 0;

  function fail(problem: string, place = at): never {
    const line = source.slice(0, place).split("\n").length;
    const near = JSON.stringify(source.slice(place, place + 24).split("\n")[0]);
    throw refusal(`grammar is not GBNF: ${problem} in line ${line}, at ${near}.`);
  }

  function take(pattern: RegExp): RegExpExecArray | undefined {
    budget.step();
    pattern.lastIndex = at;
    const match = pattern.exec(source);
    if (match) at = pattern.lastIndex;
    return match ?? undefined;
  }

  function token(pattern: RegExp): RegExpExecArray | undefined {
    while (take(/\s+|#.*/y));
    return take(pattern);
  }

  function named(name: string): Choice {
    const entry = rules.get(name) ?? { rule: { kind: "choice", name, ways: [] }, at: at - name.length };
    rules.set(name, entry);
    return entry.rule;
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

  function charClass(): Expression {
    const negated = take(/\^/y) !== undefined;
    const ranges: [number, number][] = [];
    while (!take(/\]/y)) {
      const start = at;
      const low = char();
      const high = take(/-(?!\])/y) ? char() : low;
      if (high < low) fail("a range runs backwards", start);
      ranges.push([low, high]);
    }
    return { kind: "class", negated, ranges };
  }

  function repeated(body: Expression, depth: number): Expression {
    budget.nest(depth);
    const [mark, low, comma, high] = token(/[*+?]|\{\s*(?=[\d,])(\d*)\s*(?:(,)\s*(?:(\d+)\s*)?)?\}/y) ?? [];
    if (!mark) return body;
    const min = low === undefined ? Number(mark === "+") : Number(low);
    const max = low === undefined ? (mark === "?" ? 1 : Infinity) : comma ? Number(high ?? Infinity) : min;
    if (min > max || Number(high ?? min) > MAX_COUNT)
      fail(`counts must rise, to ${MAX_COUNT} at most`, at - mark.length);
    return repeated({ kind: "repeat", body, min, max }, depth + 1);
  }

  function element(depth: number): Expression | undefined {
    if (token(/"/y)) {
      let text = "";
      while (!take(/"/y)) text += String.fromCodePoint(char());
      return { kind: "text", text };
    }
    if (take(/\[/y)) return charClass();
    if (take(/\./y)) return { kind: "class", negated: true, ranges: [] };
    if (take(/\(/y)) {
      const group: Choice = { kind: "choice", ways: ways(depth + 1) };
      return token(/\)/y) ? group : fail("expected )");
    }
    const name = take(/[\w-]+(?![\w-]|\s*::=|\[[^\]\n]*\]\s*::=)/y)?.[0];
    return name ? named(name) : undefined;
  }

  function ways(depth: number): Expression[][] {
    budget.nest(depth);
    const result: Expression[][] = [];
    do {
      const way: Expression[] = [];
      for (let part = element(depth); part; part = element(depth)) way.push(repeated(part, depth));
      result.push(way);
    } while (token(/\|/y));
    return result;
  }

  while (!token(/$/y)) {
    const name = take(/[\w-]+/y)?.[0] ?? fail("expected a rule");
    const rule = named(name);
    if (!token(/::=/y)) fail("expected ::= (rules take no options)");
    if (rule.ways.length > 0) fail(`"${name}" is defined twice`);
    rule.ways = ways(0);
  }
  for (const [name, { rule, at }] of rules) if (rule.ways.length === 0) fail(`"${name}" is not defined`, at);
  const root = rules.get("root");
  if (!root) throw refusal('grammar has no rule named "root". Add one: the answer starts there.');
  return root.rule;
}
