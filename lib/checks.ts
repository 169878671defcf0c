import { resolve } from "node:path";
import { inspect } from "node:util";
import { InferenceError } from "./errors.js";

/** Returns the value, or a copy of it, if it is acceptable. Otherwise throws an error that calls it `name`. */
export type Check<T> = (value: unknown, name: string) => T;
export type Checked<Rules> = { [Key in keyof Rules]?: Rules[Key] extends Check<infer T> ? T : never };

export function invalid(name: string, expected: string, value: unknown): InferenceError {
  const shown = inspect(value, { depth: 0, maxArrayLength: 5, maxStringLength: 60, breakLength: Infinity });
  return new InferenceError("INVALID_ARGUMENT", `${name} must be ${expected}, but it is ${shown}.`);
}

export function unsupported(what: string): InferenceError {
  return new InferenceError("UNSUPPORTED", `${what} is not supported by this version. Leave it out.`);
}

export function satisfying<T>(expected: string, test: (value: unknown) => boolean): Check<T> {
  return (value, name) => {
    if (!test(value)) throw invalid(name, expected, value);
    return value as T;
  };
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** For a value that is checked elsewhere. */
export const anything: Check<unknown> = (value) => value;
export const boolean = satisfying<boolean>("true or false", (value) => typeof value === "boolean");
export const string = satisfying<string>("a string", (value) => typeof value === "string");
export const nonEmptyString = satisfying<string>("a non-empty string", (value) => typeof value === "string" && !!value);
export const record = satisfying<Record<string, unknown>>("an object", isRecord);
export const abortSignal = satisfying<AbortSignal>(
  "an AbortSignal",
  (value) => typeof (value as AbortSignal | null)?.throwIfAborted === "function",
);

export function callback<T>(): Check<T> {
  return satisfying("a function", (value) => typeof value === "function");
}

export function number(min: number, max: number): Check<number> {
  return satisfying(`a number from ${min} to ${max}`, (v) => typeof v === "number" && v >= min && v <= max);
}

export function integer(min: number, max: number): Check<number> {
  return satisfying(
    `an integer from ${min} to ${max}`,
    (value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max,
  );
}

/** A fraction, as from taking a share of some total, is rounded down. */
export function byteCount(min: number): Check<number> {
  const rule = number(min, Number.MAX_SAFE_INTEGER);
  return (value, name) => Math.floor(rule(value, name));
}

/** Resolved at the call, since the working directory may change before the path is used. */
export const absolutePath: Check<string> = (value, name) => {
  if (typeof value !== "string" || !value || value.includes("\0")) throw invalid(name, "a path", value);
  return resolve(value);
};

export function oneOf<const T>(...choices: T[]): Check<T> {
  const shown = choices.map((choice) => JSON.stringify(choice)).join(", ");
  return satisfying(choices.length > 1 ? `one of ${shown}` : shown, (value) => choices.includes(value as T));
}

/** Neither copies it nor looks at its items. */
export function arrayLike(maxLength: number): Check<ArrayLike<unknown>> {
  return satisfying(`an array or a typed array of at most ${maxLength} numbers`, (value) => {
    const length = typeof value === "object" ? (value as ArrayLike<unknown> | null)?.length : undefined;
    return length !== undefined && Number.isInteger(length) && length >= 0 && length <= maxLength;
  });
}

export function listOf<T>(item: Check<T>, maxLength: number): Check<T[]> {
  return (value, name) => {
    if (!Array.isArray(value) || value.length > maxLength) {
      throw invalid(name, `an array of at most ${maxLength} items`, value);
    }
    return Array.from(value, (entry, index) => item(entry, `${name}[${index}]`));
  };
}

/** Checks and copies an options object. Undefined values are dropped, and a key without a rule is refused. */
export function checkOptions<Rules extends Record<string, Check<unknown>>>(
  options: unknown,
  rules: Rules,
  owner: string,
): Checked<Rules> {
  if (options === undefined) return {};
  const checked: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(record(options, `The options of ${owner}`))) {
    if (value === undefined) continue;
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (!rule) {
      const known = Object.keys(rules).join(", ");
      throw new InferenceError("INVALID_ARGUMENT", `${owner} has no option "${key}". Its options are: ${known}.`);
    }
    checked[key] = rule(value, key);
  }
  return checked as Checked<Rules>;
}
