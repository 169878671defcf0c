import { type Item, quoted, type Rule, type Rules } from "../rules.js";
import { automaton, reduced, survey } from "../text/automaton.js";
import {
  ANY_CHAR,
  type Chars,
  charsOf,
  codeOf,
  common,
  inverted,
  LAST_CHAR,
  rangeWith,
  sizeOf,
} from "../text/chars.js";
import { emitAutomaton, HORIZON, lent, plainly, type Spelling } from "../text/emit.js";
import { allOf, avoiding, lengths, type Machine, machine } from "../text/machine.js";
import type { Language } from "./node.js";

export interface Text {
  languages: readonly Language[];
  minLength: number;
  maxLength: number;
}

/** A pattern with a maxLength takes states for each length. Past this many, we write shorter text than we might. */
const COUNTED_STATES = 3000;
const LEAST_LENGTH = 200;
const FOLLOW = "[,:}\\]]";
const SHORT_ESCAPES = Object.entries({ '"': '"', "\\": "\\", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" });
const UNESCAPED = inverted([[0, 0x1f], ...charsOf('"\\')]);
const BEYOND_ASCII = common(ANY_CHAR, [[0x80, LAST_CHAR]]);
const HEX = "[0-9a-fA-F]";
/** What follows \u. Half of a surrogate pair never stands alone. */
const CODES_BEYOND_ASCII = [
  `"00" [89a-fA-F] ${HEX}`,
  `"0" [1-9a-fA-F] ${HEX} ${HEX}`,
  `[1-9a-cefA-CEF] ${HEX} ${HEX} ${HEX}`,
  `[dD] [0-7] ${HEX} ${HEX}`,
  `[dD] [89abAB] ${HEX} ${HEX} "\\\\u" [dD] [c-fC-F] ${HEX} ${HEX}`,
];

const keyOf = ({ languages, minLength, maxLength }: Text) =>
  `${languages.map(({ key }) => key)} ${minLength} ${maxLength}`;

function jsonSpelling(rules: Rules): Spelling {
  const char = (chars: Chars): Item[][] => {
    const plain = common(chars, UNESCAPED);
    const letters = SHORT_ESCAPES.filter(([, meant]) => rangeWith(chars, codeOf(meant))).map(([letter]) => letter);
    const controls = common(chars, common([[0, 0x1f]], inverted(charsOf("\b\f\n\r\t"))));
    const beyond = sizeOf(common(chars, BEYOND_ASCII)) === sizeOf(BEYOND_ASCII);
    const codes = () => [
      ...controls.flatMap(([low, high]) =>
        Array.from({ length: high - low + 1 }, (_, i) => [`"${(low + i).toString(16).padStart(4, "0")}"`]),
      ),
      ...(beyond ? CODES_BEYOND_ASCII.map((way) => [way]) : []),
    ];
    return [
      ...(plain.length ? [[rules.chars(plain)]] : []),
      ...(letters.length ? [['"\\\\"', rules.chars(charsOf(letters.join("")))]] : []),
      ...(controls.length || beyond ? [['"\\\\u"', rules.share(`codes ${controls} ${beyond}`, codes)]] : []),
    ];
  };
  return { char, end: ['"\\""'], follow: FOLLOW };
}

function general(rules: Rules, { languages, minLength, maxLength }: Text, extra: Machine[], spelling: Spelling): Rule {
  const content = reduced(allOf([...languages.map((language) => language.machine), ...extra]), rules.budget);
  let max = maxLength;
  if (max < Infinity) {
    const { depth } = survey(allOf([content, lengths(minLength, max)]), COUNTED_STATES, rules.budget);
    max = Math.min(max, Math.max(depth, minLength + LEAST_LENGTH));
  }
  return emitAutomaton(rules, automaton(allOf([content, lengths(minLength, max)]), rules.budget), spelling);
}

/** Any characters. The last few are counted one by one, and those before them in powers of two. */
function counted(rules: Rules, min: number, max: number, spelling: Spelling): Item[][] {
  const exact = (from: number, to: number): Rule =>
    rules.share(`characters ${from} ${to}`, (rule) => {
      rule.lookahead = [FOLLOW];
      const more = to > 0 ? spelling.char(ANY_CHAR).map((way) => [...way, exact(Math.max(from - 1, 0), to - 1)]) : [];
      return from > 0 ? more : [spelling.end, ...more];
    });
  if (max === Infinity ? min <= HORIZON : max <= HORIZON) return [[exact(min, max)]];
  const unit = rules.share("character", () => lent(rules, spelling.char(ANY_CHAR), [exact(0, HORIZON - 1)]).ways);
  if (max === Infinity) return [rules.repeat(unit, min, min, [exact(0, max)])];
  const early = max - HORIZON;
  const start = rules.repeat(unit, Math.min(min, early), Math.min(min, early));
  if (min >= early) return [[...start, exact(min - early, HORIZON)]];
  const rest = early - min;
  return [
    [
      ...start,
      rules.add([rules.repeat(unit, 0, rest - 1, spelling.end), rules.repeat(unit, rest, rest, [exact(0, HORIZON)])]),
    ],
  ];
}

/** Every state of the search for a marker takes a mask, so only its start is ruled out: less of it where text is counted. */
function without(marker: string, { languages, maxLength }: Text): Machine {
  return avoiding([...marker].slice(0, languages.length || maxLength < Infinity ? 2 : 6).join(""));
}

/** A string of JSON that does not hold `marker`. */
export function jsonString(rules: Rules, text: Text, marker?: string): Item[] {
  const body = rules.share(`string ${keyOf(text)}`, () => {
    if (text.minLength > text.maxLength) return [];
    if (!marker && text.languages.length === 0)
      return counted(rules, text.minLength, text.maxLength, jsonSpelling(rules));
    return [[general(rules, text, marker ? [without(marker, text)] : [], jsonSpelling(rules))]];
  });
  return ['"\\""', body];
}

/** Text of `min` characters, or of one more if they end where `marker` might begin. */
function opening(min: number, marker: string): Machine {
  const search = avoiding([...marker].slice(0, 2).join(""));
  return machine<[number, number]>([0, 0], String, ([count, id]) => {
    const accepts = count >= min && id === 0;
    return {
      accepts,
      edges: accepts || count > min ? [] : search(id).edges.map(([low, high, to]) => [low, high, [count + 1, to]]),
    };
  });
}

/** Unescaped text, and then `end`, which it does not hold. */
export function bareString(rules: Rules, text: Text, end: string): Rule {
  const marker = end.trim() || end;
  const { languages, minLength, maxLength } = text;
  return rules.share(`bare ${keyOf(text)} ${end}`, () => {
    const spelling = { char: plainly(rules), end: [rules.text(end)] };
    if (languages.length > 0 || maxLength <= minLength + LEAST_LENGTH)
      return [[general(rules, text, [without(marker, text)], spelling)]];
    rules.budget.walk(10);
    const free = rules.add([[`TagDispatch(excludes=(${quoted(marker)}))`]]);
    // XGrammar's own count is slow close to its limit, so it serves only for long text.
    if (maxLength < Infinity)
      free.attributes = `[max_chars=${Math.min(maxLength - minLength - Math.sign(minLength), 2 ** 30)}]`;
    const rest = rules.add([[free, ...spelling.end]]);
    if (minLength === 0) return [[rest]];
    return [[emitAutomaton(rules, automaton(opening(minLength, marker), rules.budget), { ...spelling, end: [rest] })]];
  });
}

export function bareKey(rules: Rules, text: Text, end: string): Rule {
  return general(rules, text, [], { char: plainly(rules), end: [rules.text(end)] });
}
