import { type Budget, MAX_NESTING } from "./limits.js";
import { type Chars, codeOf, common, rangeWith, sizeOf } from "./text/chars.js";

/** A piece of XGrammar's EBNF that names no rule, or a rule. */
export type Item = string | Rule;

export interface Rule {
  readonly name: string;
  ways: Item[][];
  /** What may follow. XGrammar uses it only to work out masks ahead of time, and does not hold the text to it. */
  lookahead?: Item[];
  attributes?: string;
}

// XGrammar works out a mask for each place in a grammar. These shares of a walk over the vocabulary are measured.
const WALKS_FOR_RULE = 0.01;
const WALKS_FOR_BYTE = 0.006;
const WALKS_FOR_RANGE = 0.005;
const FEW_TEXTS = 8;

function escaped(code: number): string {
  if (code < 0x80 && /[\w ,:]/.test(String.fromCharCode(code))) return String.fromCharCode(code);
  return code > 0xffff ? `\\U${code.toString(16).padStart(8, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
}

export const quoted = (text: string): string => `"${text.replace(/[^\w ]/gu, (char) => escaped(codeOf(char)))}"`;

/** About how much of a vocabulary starts with one of these characters. */
export function breadth(chars: Chars): number {
  const letters = sizeOf(common(chars, [[0x61, 0x7a]])) / 26;
  return letters * (rangeWith(chars, 0x20) ? 1 : 0.4);
}

/** A grammar in the making. */
export class Rules {
  readonly budget: Budget;
  readonly #shared = new Map<string, Rule>();
  readonly #pending: (() => void)[] = [];
  #count = 0;

  constructor(budget: Budget) {
    this.budget = budget;
  }

  add(ways: Item[][] = []): Rule {
    this.budget.step(10);
    this.budget.walk(WALKS_FOR_RULE);
    return { name: `r${this.#count++}`, ways };
  }

  /** One rule for each key. Its ways are made later, so that rules may refer to each other at any depth. */
  share(key: string, ways: (rule: Rule) => Item[][]): Rule {
    this.budget.step(1 + key.length / 16);
    const known = this.#shared.get(key);
    if (known) return known;
    const rule = this.add();
    const { subject } = this.budget;
    this.#shared.set(key, rule);
    this.#pending.push(() => {
      this.budget.subject = subject;
      rule.ways = ways(rule);
    });
    return rule;
  }

  /** XGrammar's time grows with the square of a rule's length, so long text is a chain of rules. */
  text(text: string): Item {
    this.budget.walk(Buffer.byteLength(text) * WALKS_FOR_BYTE);
    const pieces: Item[] = (text.match(/.{1,100}/gsu) ?? [""]).map(quoted);
    return pieces.reduceRight((rest, piece) => this.add([[piece, rest]]));
  }

  /** Any one of them, as a tree of shared beginnings. XGrammar would follow thousands of them side by side. */
  texts(texts: readonly string[], depth = 0): Item[][] {
    const byFirst = new Map<number | undefined, string[]>();
    for (const text of new Set(texts)) {
      const first = text.codePointAt(0);
      if (!byFirst.has(first)) byFirst.set(first, []);
      byFirst.get(first)?.push(text);
    }
    this.budget.step(texts.length);
    return [...byFirst.values()].flatMap((alike) => {
      if (alike.length <= FEW_TEXTS || depth >= MAX_NESTING) return alike.map((text) => [this.text(text)]);
      let shared = "";
      for (const char of alike[0] as string) {
        if (!alike.every((text) => text.startsWith(char, shared.length))) break;
        shared += char;
      }
      const rests = alike.map((text) => text.slice(shared.length));
      return [[this.text(shared), this.add(this.texts(rests, depth + 1))]];
    });
  }

  /** `chars` is not empty. */
  chars(chars: Chars): string {
    this.budget.step(chars.length);
    this.budget.walk(breadth(chars) + chars.length * WALKS_FOR_RANGE);
    return `[${chars.map(([low, high]) => (low === high ? escaped(low) : `${escaped(low)}-${escaped(high)}`)).join("")}]`;
  }

  /** From `min` to `max` of `unit`, and then `end`. It takes a few rules for each bit of the counts. */
  repeat(unit: Rule, min: number, max: number, end: Item[] = []): Item[] {
    const key = `${unit.name} ${end.map(nameOf).join(" ")}`;
    const power = (count: number) => 2 ** (count.toString(2).length - 1);
    const exactly = (count: number): Item[] => {
      if (count <= 1) return count ? [unit] : [];
      const first = power(count - 1);
      return [this.share(`${count} of ${unit.name}`, () => [[...exactly(first), ...exactly(count - first)]])];
    };
    const atMost = (count: number): Item[] => {
      if (count === 0) return end;
      if (count === Infinity) return [this.share(`any of ${key}`, (rule) => [end, [unit, rule]])];
      const first = power(count);
      return [
        this.share(`up to ${count} of ${key}`, () => [
          atMost(first - 1),
          [...exactly(first), ...atMost(count - first)],
        ]),
      ];
    };
    return [...exactly(min), ...atMost(max - min)];
  }

  /** Leaves out every way that can never be finished, so that a reply meets no dead end. Undefined if that is all. */
  print(start: Item[]): string | undefined {
    const { subject } = this.budget;
    for (const make of this.#pending) make();
    this.budget.subject = subject;
    const root: Rule = { name: "root", ways: [start] };
    const sound = finishable(root);
    if (!sound.has(root)) return undefined;
    const reached = new Set([root]);
    const show = (way: Item[]) => {
      for (const item of way) if (typeof item !== "string") reached.add(item);
      return way.map(nameOf).join(" ") || '""';
    };
    const lines: string[] = [];
    for (const { name, ways, lookahead, attributes = "" } of reached) {
      const body = ways.filter((way) => way.every((item) => typeof item === "string" || sound.has(item))).map(show);
      lines.push(`${name}${attributes} ::= ${body.join(" | ")}${lookahead ? ` (= ${show(lookahead)})` : ""}`);
    }
    return lines.join("\n");
  }

  /** A chain of rules from `start`, each of which needs the next and cannot be finished. */
  blocking(start: Rule): Rule[] {
    const sound = finishable(start);
    const chain = new Set([start]);
    for (const { ways } of chain) {
      const next = ways[0]?.find((item): item is Rule => typeof item !== "string" && !sound.has(item));
      if (next) chain.add(next);
    }
    return [...chain];
  }
}

export const nameOf = (item: Item): string => (typeof item === "string" ? item : item.name);

function finishable(root: Rule): Set<Rule> {
  const sound = new Set<Rule>();
  const waiting = new Map<Rule, { rule: Rule; missing: number }[]>([[root, []]]);
  const wait = (item: Rule) => {
    const entries = waiting.get(item) ?? [];
    waiting.set(item, entries);
    return entries;
  };
  for (const rule of waiting.keys()) {
    for (const item of rule.lookahead ?? []) if (typeof item !== "string") wait(item);
    for (const way of rule.ways) {
      const needed = way.filter((item) => typeof item !== "string");
      const entry = { rule, missing: needed.length };
      for (const item of needed) wait(item).push(entry);
      if (needed.length === 0) sound.add(rule);
    }
  }
  for (const rule of sound) for (const entry of wait(rule)) if (--entry.missing === 0) sound.add(entry.rule);
  return sound;
}
