/** A value of the template engine: lists hold values, and objects are Maps of them. None and Undefined hold nothing. */
export interface Value {
  type: string;
  value: unknown;
}

const WHITESPACE =
  "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000";

export function strip(text: string, method: string, characters = WHITESPACE): string {
  const set = new Set(characters);
  let start = 0;
  let end = text.length;
  while (method !== "rstrip" && start < end) {
    const first = String.fromCodePoint(text.codePointAt(start) as number);
    if (!set.has(first)) break;
    start += first.length;
  }
  while (method !== "lstrip" && start < end) {
    const last = [...text.slice(Math.max(start, end - 2), end)].pop() as string;
    if (!set.has(last)) break;
    end -= last.length;
  }
  return text.slice(start, end);
}

function number({ type, value }: Value): string {
  const x = value as number;
  if (type === "IntegerValue") return BigInt(x).toString();
  if (x !== 0 && (Math.abs(x) < 1e-4 || Math.abs(x) >= 1e16)) return x.toExponential().replace(/(e.)(\d)$/, "$10$2");
  return Number.isInteger(x) ? x.toFixed(1) : String(x);
}

const hex = (code: number, digits: number) => code.toString(16).padStart(digits, "0");
const SHORT_ESCAPES: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

// Both ways of quoting pass lone surrogates through, since those stand for hidden characters.

function quote(text: string): string {
  const mark = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/[\\'\p{Cc}\p{Cf}\p{Co}\p{Z}]/gu, (char) => {
    if (char === " " || char === "'") return char === mark ? "\\'" : char;
    const code = char.codePointAt(0) as number;
    const long = code < 0x100 ? `\\x${hex(code, 2)}` : code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
    return SHORT_ESCAPES[char] ?? long;
  });
  return mark + escaped + mark;
}

function quoteJson(text: string, ensureAscii: boolean): string {
  const escaped = text.replace(/\P{Surrogate}+/gu, (run) => {
    const json = JSON.stringify(run).slice(1, -1);
    return ensureAscii ? json.replace(/[^ -~]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`) : json;
  });
  return `"${escaped}"`;
}

function repr(item: Value): string {
  const { type, value } = item;
  if (typeof value === "string") return quote(value);
  if (typeof value === "number") return number(item);
  if (typeof value === "boolean") return value ? "True" : "False";
  if (value instanceof Map) return `{${Array.from(value, ([k, v]) => `${quote(k)}: ${repr(v)}`).join(", ")}}`;
  if (!Array.isArray(value)) return type === "NullValue" ? "None" : "Undefined";
  const items = value.map(repr).join(", ");
  return type === "TupleValue" ? `(${items}${value.length === 1 ? "," : ""})` : `[${items}]`;
}

export function str(item: Value): string {
  return typeof item.value === "string" ? item.value : item.type === "UndefinedValue" ? "" : repr(item);
}

export function equal(left: Value, right: Value): boolean {
  const [a, b] = [left.value, right.value];
  if (a === undefined || b === undefined) return left.type === right.type;
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (a instanceof Map && b instanceof Map) {
    return a.size === b.size && [...a].every(([key, item]) => b.has(key) && equal(item, b.get(key)));
  }
  return (typeof a === "boolean" ? Number(a) : a) === (typeof b === "boolean" ? Number(b) : b);
}

export interface DumpOptions {
  ensureAscii: boolean;
  indent: string | undefined;
  separators: string[] | undefined;
  sortKeys: boolean;
}

/** `json.dumps`. */
export function dumps(item: Value, options: DumpOptions, margin = "\n"): string {
  const { value } = item;
  const { ensureAscii, indent, separators, sortKeys } = options;
  if (typeof value === "string") return quoteJson(value, ensureAscii);
  if (typeof value === "number") return number(item);
  if (typeof value === "boolean") return String(value);
  if (item.type === "NullValue") return "null";
  const [comma, colon] = separators ?? [indent === undefined ? ", " : ",", ": "];
  const inner = margin + (indent ?? "");
  const join = (items: string[]) =>
    indent === undefined || items.length === 0 ? items.join(comma) : inner + items.join(comma + inner) + margin;
  if (Array.isArray(value)) return `[${join(value.map((entry) => dumps(entry, options, inner)))}]`;
  if (!(value instanceof Map)) throw new Error("tojson was given an undefined value");
  const keys: string[] = sortKeys ? [...value.keys()].sort() : [...value.keys()];
  return `{${join(keys.map((key) => quoteJson(key, ensureAscii) + colon + dumps(value.get(key), options, inner)))}}`;
}

const MONTHS = "January February March April May June July August September October November December".split(" ");
const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");

/** In local time and the C locale, as Python's is unless told otherwise. */
export function strftime(format: string, date: Date): string {
  const month = MONTHS[date.getMonth()] as string;
  const day = DAYS[date.getDay()] as string;
  const [year, hours] = [date.getFullYear(), date.getHours()];
  const fields: Record<string, string | number> = {
    Y: String(year),
    y: year % 100,
    m: date.getMonth() + 1,
    d: date.getDate(),
    e: String(date.getDate()).padStart(2),
    H: hours,
    I: hours % 12 || 12,
    M: date.getMinutes(),
    S: date.getSeconds(),
    p: hours < 12 ? "AM" : "PM",
    B: month,
    b: month.slice(0, 3),
    A: day,
    a: day.slice(0, 3),
    "%": "%",
  };
  return format.replace(/%(-?)(.)/g, (directive, unpadded: string, letter: string) => {
    if (letter === "F" || letter === "T") return strftime(letter === "F" ? "%Y-%m-%d" : "%H:%M:%S", date);
    const field = fields[letter];
    if (field === undefined) throw new Error(`strftime_now does not support ${directive}`);
    return typeof field === "number" && !unpadded ? String(field).padStart(2, "0") : String(field);
  });
}
