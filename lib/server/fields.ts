import { isDeepStrictEqual } from "node:util";
import { type Check, type Checked, record } from "../checks.js";
import { InferenceError } from "../index.js";
import { ApiError, refusal } from "./errors.js";

type Rules = Record<string, Check<unknown>>;
type Fields<R extends Rules, Key extends keyof R> = Checked<R> & Required<Pick<Checked<R>, Key>>;

function check<T>(rule: Check<T>, value: unknown, param: string): T {
  try {
    return rule(value, param);
  } catch (error) {
    throw error instanceof InferenceError ? refusal(param, error.message) : error;
  }
}

/** An object of a request, whose own name is "" at the top. Null is unset, and a field without a rule is refused. */
export function fields<R extends Rules, Key extends keyof R & string = never>(
  rules: R,
  ...required: Key[]
): Check<Fields<R, Key>> {
  return (value, name) => {
    const pathOf = (key: string) => (name ? `${name}.${key}` : key);
    const checked: Record<string, unknown> = {};
    for (const [key, item] of Object.entries(name ? check(record, value, name) : record(value, "The body"))) {
      if (item === null) continue;
      const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
      const param = pathOf(key.slice(0, 100));
      if (!rule) throw new ApiError(400, "unsupported_parameter", `${param} is not supported. Leave it out.`, param);
      checked[key] = check(rule, item, param);
    }
    const missing = required.filter((key) => !(key in checked)).map(pathOf)[0];
    if (missing) throw new ApiError(400, "missing_required_parameter", `${missing} is required.`, missing);
    return checked as Fields<R, Key>;
  };
}

/** A field that has no bearing on the result. */
export const idle: Check<undefined> = () => undefined;

/** A feature that is missing here. These values ask nothing of it. */
export function only(...values: unknown[]): Check<undefined> {
  return (value, name) => {
    if (values.some((one) => isDeepStrictEqual(one, value))) return undefined;
    const message = `${name} is supported only as ${JSON.stringify(values[0])}. Leave it out.`;
    throw new ApiError(400, "unsupported_value", message, name);
  };
}

/** One value, or an array of them. */
export function oneOrMany<T>(item: Check<T>, maxLength: number): Check<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) return [item(value, name)];
    if (value.length > maxLength)
      throw refusal(name, `${name} has ${value.length} items, but the limit is ${maxLength}.`);
    return value.map((one, index) => item(one, `${name}[${index}]`));
  };
}
