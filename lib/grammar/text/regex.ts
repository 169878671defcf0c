import { type AST, RegExpParser } from "@eslint-community/regexpp";
import { messageOf } from "../../errors.js";
import { type Budget, refusal } from "../limits.js";
import { atomReader } from "./atoms.js";
import { ANY_CHAR, type Chars, charsOf, LAST_CHAR, overlaps, rangeWith } from "./chars.js";
import { type Edge, type Machine, machine, sorted } from "./machine.js";
import { type Before, type Position, type Term, Terms } from "./terms.js";

const NEWLINES = charsOf("\n\r\u2028\u2029");

export interface Regex {
  source: string;
  flags: string;
}

function parse({ source, flags }: Regex, budget: Budget): AST.Pattern {
  let depth = 0;
  for (const [mark] of source.matchAll(/\\.|\[(?:\\.|[^\\\]])*\]?|[()]/gs)) {
    depth += Number(mark === "(") - Number(mark === ")");
    budget.nest(depth);
  }
  try {
    const mode = { unicode: flags.includes("u"), unicodeSets: flags.includes("v") };
    return new RegExpParser({ ecmaVersion: 2024 }).parsePattern(source, 0, source.length, mode);
  } catch (error) {
    throw refusal(`${budget.subject} is not a regular expression: ${messageOf(error).split(": ").at(-1)}.`);
  }
}

/** A machine over UTF-16 units, read as one over code points. */
function pairingSurrogates(units: Machine, budget: Budget): Machine {
  return machine<number>(0, Number, (id) => {
    const { accepts, edges } = units(id);
    const result = overlaps(edges, ANY_CHAR).map(([low, high, [, , to]]): Edge => [low, high, to]);
    const astral = (lead: number, trail: number) => 0x10000 + (lead - 0xd800) * 0x400 + trail - 0xdc00;
    for (const [first, last, [, , middle]] of overlaps(edges, [[0xd800, 0xdbff]] as const)) {
      for (const [low, high, [, , to]] of overlaps(units(middle).edges, [[0xdc00, 0xdfff]] as const)) {
        const leads = high - low === 0x3ff ? last - first + 1 : 1;
        for (let lead = first; lead <= last; lead += leads) {
          budget.step();
          result.push([astral(lead, low), astral(lead + leads - 1, high), to]);
        }
      }
    }
    return { accepts, edges: sorted(result) };
  });
}

/** With `whole`, the regex has to match all of the text, and otherwise anywhere in it. */
export function regexMachine(regex: Regex, whole: boolean, budget: Budget): Machine {
  const { subject } = budget;
  const { source, flags } = regex;
  const pattern = parse(regex, budget);
  const last = /[uv]/.test(flags) ? LAST_CHAR : 0xffff;
  const terms = new Terms(budget);
  const atom = atomReader(flags, budget);
  const words = /\\b/i.test(source) ? atom("\\w") : [];
  const newlines = flags.includes("m") ? NEWLINES : [];

  const cannot = (what: string, { raw }: AST.Node) =>
    refusal(`${subject} has ${what}, ${raw.slice(0, 40)}, which cannot be enforced. Rewrite it without.`);
  const fork = (expand: () => Position[]): Position => ({ kind: "fork", expand });
  const either = (alternatives: AST.Alternative[], next: Position) =>
    fork(() => alternatives.map(({ elements }) => elements.reduceRight((rest, part) => compile(part, rest), next)));

  function repeat(node: AST.Quantifier, count: number, next: Position): Position {
    const here: Position = fork(() => {
      if (count >= node.max) return [next];
      const again = count >= node.min && node.max === Infinity ? here : repeat(node, count + 1, next);
      return [compile(node.element, again), ...(count >= node.min ? [next] : [])];
    });
    return here;
  }

  function guard(node: AST.Assertion, next: Position): Position {
    const when = (condition: (before: Before) => Position, negate = false): Position => ({
      kind: "guard",
      condition,
      negate,
      next,
    });
    if (node.kind === "lookbehind") throw cannot("a lookbehind", node);
    if (node.kind === "lookahead") {
      const ahead = either(node.alternatives, terms.always);
      return when(() => ahead, node.negate);
    }
    if (node.kind === "word") {
      const word = terms.char(words, terms.always);
      const other: Position = { kind: "guard", condition: () => word, negate: true, next: terms.always };
      return when((before) => (before === "word" ? other : word), node.negate);
    }
    if (node.kind === "start")
      return when((before) => (before === "start" || before === "newline" ? terms.always : terms.never));
    const end = newlines.length ? terms.join("or", [terms.end, terms.char(newlines, terms.always)]) : terms.end;
    return when(() => end);
  }

  function compile(node: AST.Element, next: Position): Position {
    budget.step();
    if (node.type === "Assertion") return guard(node, next);
    if (node.type === "Quantifier") return repeat(node, 0, next);
    if (node.type === "Group" || node.type === "CapturingGroup") return either(node.alternatives, next);
    if (node.type === "Backreference") throw cannot("a backreference", node);
    if (node.type === "Character") {
      const code = node.value.toString(16).padStart(4, "0");
      const exact: Chars = [[node.value, node.value]];
      return terms.char(flags.includes("i") ? atom(node.value > 0xffff ? `\\u{${code}}` : `\\u${code}`) : exact, next);
    }
    try {
      // JavaScript refuses to negate just those classes that may hold strings.
      if (flags.includes("v")) new RegExp(`[^${node.raw}]`, "v");
    } catch {
      throw cannot("a class of strings", node);
    }
    return terms.char(atom(node.raw), next);
  }

  const match = either(pattern.alternatives, whole ? terms.end : terms.always);
  const search: Position = fork(() => [match, terms.char([[0, last]], search)]);
  const expand = (term: Term) => {
    const bounds = [...terms.charsIn(term), words, newlines].flat().flatMap(([low, high]) => [low, high + 1]);
    const cuts = [...new Set([0, ...bounds, last + 1])].sort((a, b) => a - b);
    const edges = cuts.slice(0, -1).map((low, i): Edge<Term> => {
      const before = rangeWith(words, low) ? "word" : rangeWith(newlines, low) ? "newline" : "other";
      return [low, (cuts[i + 1] as number) - 1, terms.after(term, low, before)];
    });
    return { accepts: terms.acceptsEmpty(term), edges: edges.filter((edge) => edge[2] !== terms.never) };
  };
  const result = machine(terms.at(whole ? match : search, "start"), ({ id }) => id, expand);
  return last === LAST_CHAR ? result : pairingSurrogates(result, budget);
}
