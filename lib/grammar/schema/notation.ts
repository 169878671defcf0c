import type { ArgumentSyntax } from "../format.js";
import type { Item, Rules } from "../rules.js";
import { regexMachine } from "../text/regex.js";
import { bareKey, bareString, jsonString, type Text } from "./strings.js";

/** How values are written down. */
export interface Notation {
  comma: string;
  /** Of an object, around its members. */
  braces: [string, string];
  /** What comes before a property's value. */
  key(name: string): string;
  freeKey(text: Text): Item[];
  string(text: Text): Item[];
  /** Undefined for a string that cannot be written. */
  literal(text: string): string | undefined;
}

const isWhole = (text: string) => !/\p{Surrogate}/u.test(text);

function restricted(rules: Rules, text: Text, source: string): Text {
  const machine = regexMachine({ source, flags: "" }, true, rules.budget);
  return { ...text, languages: [...text.languages, { key: source, machine }] };
}

/** Within a tag, JSON must not hold the `marker` that closes it. */
export function jsonNotation(rules: Rules, marker?: string): Notation {
  const hidden = (first: string) => `\\u${first.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const literal = (text: string) =>
    marker ? JSON.stringify(text).replaceAll(marker, () => hidden(marker) + marker.slice(1)) : JSON.stringify(text);
  return {
    comma: ", ",
    braces: ["{", "}"],
    key: (name) => `${literal(name)}: `,
    freeKey: (text) => [...jsonString(rules, text, marker), rules.text(": ")],
    string: (text) => jsonString(rules, text, marker),
    literal,
  };
}

export function quotedNotation(rules: Rules, quote: string): Notation {
  const literal = (text: string) =>
    isWhole(text) && (text + quote).indexOf(quote) === text.length ? quote + text + quote : undefined;
  const plain = (name: string) => /^(?!\s)[^:{}[\]]+$/.test(name) && !name.includes(quote);
  return {
    comma: ",",
    braces: ["{", "}"],
    key: (name) => `${plain(name) ? name : quote + name + quote}:`,
    freeKey: (text) => [
      bareKey(rules, restricted(rules, text, String.raw`[\w$\xc0-\ud7ff][\w$\xc0-\ud7ff ./-]*`), ":"),
    ],
    string: (text) => [rules.text(quote), bareString(rules, text, quote)],
    literal,
  };
}

/** Of the arguments themselves. A string here includes `after`. */
export function taggedNotation(rules: Rules, { before, after }: ArgumentSyntax & { kind: "tagged" }): Notation {
  const [open = "", close = ""] = before("\0").split("\0");
  return {
    comma: "",
    braces: ["", ""],
    key: before,
    freeKey: (text) => [rules.text(open), bareKey(rules, restricted(rules, text, String.raw`[\w.-]+`), close)],
    string: (text) => [bareString(rules, text, after)],
    literal: (text) => (isWhole(text) && !text.includes(after.trim() || after) ? text + after : undefined),
  };
}

export function literalOf(value: unknown, notation: Notation): string | undefined {
  if (typeof value === "string") return notation.literal(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const parts = Object.entries(value).map(([key, item]) => {
    const text = literalOf(item, notation);
    return text === undefined || Array.isArray(value) ? text : notation.key(key) + text;
  });
  const [open, close] = Array.isArray(value) ? ["[", "]"] : notation.braces;
  return parts.includes(undefined) ? undefined : open + parts.join(notation.comma) + close;
}
