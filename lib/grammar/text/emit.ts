import { breadth, type Item, type Rule, type Rules } from "../rules.js";
import { type Automaton, automaton, inclusion, likeness } from "./automaton.js";
import { type Chars, joined, overlaps } from "./chars.js";
import type { State } from "./machine.js";
import { type Regex, regexMachine } from "./regex.js";

/** Far from its end, a long bounded text may leave out tokens of more characters than this. Shorter ones spell the same. */
export const HORIZON = 20;
/** A class that no character is in. */
const NOTHING = "[^\\u0000-\\U0010ffff]";

/** How the characters of a text, and its end, are written. */
export interface Spelling {
  /** The ways to write any one of the characters. */
  char(chars: Chars): Item[][];
  end: Item[];
  /** One class, of the characters that a token may go on with after `end`. */
  follow?: string;
}

export const plainly = (rules: Rules) => (chars: Chars) => [[rules.chars(chars)]];

/**
 * One character, whose mask is that of `ways` followed by `lookahead`, wherever it is used. The caller has to make sure
 * that whatever starts `lookahead` may really follow. Only tokens that finish `lookahead` are tried at run time.
 *
 * A mask takes a walk over the vocabulary, so one for each position of a long text would take too long, while a plain
 * shared rule would leave nearly every token to be tried at each step. XGrammar trusts the lookahead of a rule that is
 * named once, and not last, and it would inline one that came first: hence the empty rule on either side.
 */
export function lent(rules: Rules, ways: Item[][], lookahead: Item[]): Rule {
  const empty = rules.share("empty", () => [[]]);
  return rules.add([[empty, Object.assign(rules.add(ways), { lookahead }), empty]]);
}

function grouped<Key>(ranges: readonly (readonly [number, number, Key])[]): [Key, Chars][] {
  const groups = new Map<Key, [number, number][]>();
  for (const [low, high, key] of ranges) {
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push([low, high]);
  }
  return Array.from(groups, ([key, chars]) => [key, joined(chars)]);
}

/** For each state, a later one that looks the same as far as the horizon and never allows more, if there is one. */
function lenders(rules: Rules, states: Automaton, ends: boolean): (number | undefined)[] {
  const broad = states.map(({ edges }) => breadth(edges.map(([low, high]) => [low, high])) > 0.05);
  if (broad.filter(Boolean).length <= 2 * HORIZON) return [];
  const { groups } = likeness(states, HORIZON, rules.budget);
  const includes = inclusion(states, ends, rules.budget);
  const latest = new Map<number | undefined, number>();
  const result: (number | undefined)[] = [];
  for (let id = states.length - 1; id >= 0; id--) {
    const lender = latest.get(groups[id]);
    if (lender !== undefined && includes(lender, id)) result[id] = lender;
    else latest.set(groups[id], id);
  }
  return result;
}

/** A rule for each state. The first is returned. */
export function emitAutomaton(rules: Rules, states: Automaton, { char, end, follow }: Spelling): Rule {
  const made = states.map(() => rules.add());
  const ruleOf = (id: number) => made[id] as Rule;
  // Where `follow` is known, `end` is one character at most, so a token that holds it is always tried at run time.
  const borrowed = lenders(rules, states, !follow);
  const beyond = end.length === 0 && follow ? [follow] : [];
  const units = new Map<string, Rule>();
  const borrow = (state: State, lender: State): Item[][] => {
    const pairs = overlaps(state.edges, lender.edges).map(
      ([low, high, own, other]) => [low, high, `${own[2]} ${other[2]}`] as const,
    );
    return grouped(pairs).map(([pair, chars]) => {
      const [own, other] = pair.split(" ").map(Number) as [number, number];
      const key = `${other} ${chars}`;
      if (!units.has(key)) units.set(key, lent(rules, char(chars), [ruleOf(other), ...beyond]));
      return [units.get(key) as Rule, ruleOf(own)];
    });
  };
  states.forEach((state, id) => {
    const lender = states[borrowed[id] ?? -1];
    const rule = ruleOf(id);
    rule.ways = lender
      ? borrow(state, lender)
      : grouped(state.edges).flatMap(([to, chars]) => char(chars).map((way) => [...way, ruleOf(to)]));
    if (state.accepts) rule.ways.push(end);
    if (follow) rule.lookahead = [follow];
  });
  return made[0] ?? rules.add();
}

/** A match and then `end`. Without that, it is the whole answer. */
export function regexRule(rules: Rules, regex: Regex, end?: Item[]): Rule {
  const states = automaton(regexMachine(regex, true, rules.budget), rules.budget);
  return emitAutomaton(rules, states, { char: plainly(rules), ...(end ? { end } : { end: [], follow: NOTHING }) });
}
