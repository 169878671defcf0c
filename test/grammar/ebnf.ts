import type { Format } from "../../lib/grammar/index.js";

type Step =
  | { rule: string }
  | { text: string }
  | { ranges: number[][]; min: number; max: number }
  | { excluded: string; max: number };

const unescaped = (text: string) =>
  text.replace(
    /\\u(\w{4})|\\U(\w{8})|\\(.)/g,
    (_, short, long, mark) => mark ?? String.fromCodePoint(Number.parseInt(short ?? long, 16)),
  );

function rangesOf(body: string): number[][] {
  const codeOf = (char: string) => unescaped(char).codePointAt(0) as number;
  return Array.from(body.matchAll(/(\\u\w{4}|\\U\w{8}|.)(?:-(\\u\w{4}|\\U\w{8}|.))?/g), ([, low = "", high]) => [
    codeOf(low),
    codeOf(high ?? low),
  ]);
}

function parse(grammar: string): Map<string, Step[][]> {
  const rules = new Map<string, Step[][]>();
  for (const line of grammar.split("\n")) {
    const [, name = "", budget, body = ""] = /^(\w+)(?:\[max_chars=(\d+)\])? ::= (.*?)(?: \(= .*\))?$/.exec(line) ?? [];
    const ways: Step[][] = [[]];
    const tokens = /TagDispatch\(excludes=\("(.*)"\)\)|"((?:\\.|[^"])*)"|\[(.*?)\](?:\{(\d+),(\d*)\})?|(\w+)|\|/g;
    for (const [, excluded, text, chars, min = "1", max = "1", rule] of body.matchAll(tokens)) {
      if (excluded) ways.at(-1)?.push({ excluded: unescaped(excluded), max: Number(budget ?? Infinity) });
      else if (text !== undefined) ways.at(-1)?.push({ text: unescaped(text) });
      else if (chars) ways.at(-1)?.push({ ranges: rangesOf(chars), min: Number(min), max: Number(max || Infinity) });
      else if (rule) ways.at(-1)?.push({ rule });
      else ways.push([]);
    }
    rules.set(name, ways);
  }
  return rules;
}

/** Runs the EBNF that lib/grammar writes. Unlike a model, it can show that a text is allowed, and it is fast. */
export function interpret(format: Format | undefined) {
  const rules = parse((format as { grammar: string }).grammar);

  function allows(text: string): boolean {
    const known = new Map<string, number[]>();
    const ends = (step: Step, at: number): number[] => {
      if ("text" in step) return text.startsWith(step.text, at) ? [at + step.text.length] : [];
      if ("rule" in step) {
        const key = `${step.rule} ${at}`;
        const through = (way: Step[]) =>
          way.reduce((starts, next) => starts.flatMap((start) => ends(next, start)), [at]);
        if (!known.has(key)) known.set(key, [...new Set(rules.get(step.rule)?.flatMap(through))]);
        return known.get(key) as number[];
      }
      const found = [at];
      for (let end = at; end < text.length && found.length <= step.max; found.push(end)) {
        const code = text.codePointAt(end) as number;
        end += code > 0xffff ? 2 : 1;
        const fits =
          "ranges" in step
            ? step.ranges.some(([low = 0, high = 0]) => low <= code && code <= high)
            : !text.slice(at, end).includes(step.excluded);
        if (!fits) break;
      }
      return found.slice("min" in step ? step.min : 0);
    };
    return ends({ rule: "root" }, 0).includes(text.length);
  }

  /** Undefined if it grows too long. It favours the ends of ranges, and `pieces` in free text. */
  function sample(below: (bound: number) => number, pieces: string[] = ["a", "7", " ", "\n", "true", "<", "😀"]) {
    const pick = <T>(items: T[]) => items[below(items.length)] as T;
    const stack: Step[] = [{ rule: "root" }];
    let text = "";
    for (let step = stack.pop(), count = 0; step; step = stack.pop()) {
      if (++count > 5000) return undefined;
      if ("rule" in step) stack.push(...pick(rules.get(step.rule) ?? []).toReversed());
      else if ("text" in step) text += step.text;
      else if ("ranges" in step) {
        const [low = 0, high = 0] = pick(step.ranges);
        text += String.fromCodePoint(pick([low, high, low + below(high - low + 1)])).repeat(step.min);
      } else {
        const free = Array.from({ length: below(4) }, () => pick(pieces)).join("");
        if (!free.includes(step.excluded)) text += [...free].slice(0, step.max).join("");
      }
    }
    return text;
  }

  return { allows, sample };
}
