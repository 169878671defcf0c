import { isRegExp } from "node:util/types";
import { type Check, type Checked, invalid, listOf, nonEmptyString, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import { checkSchema, type Schema } from "./check-schema.js";
import { MAX_CHOICES, MAX_REGEX_CHARACTERS, MAX_SOURCE_CHARACTERS, refusal } from "./limits.js";

/** At most one of these four. They bind the answer, and not the reasoning before it. */
export interface ConstraintOptions<T = unknown> {
  /**
   * The answer is JSON that is valid under this schema, and `reply.object` holds its value. A keyword that cannot be
   * enforced is INVALID_SCHEMA.
   */
  schema?: Schema<T> | undefined;
  /** The whole answer matches this, as JavaScript reads it. A string has no flags. */
  regex?: RegExp | string | undefined;
  /** The answer follows this GBNF grammar, from its rule `root`. */
  grammar?: string | undefined;
  /** The answer is exactly one of these texts. */
  choices?: readonly string[] | undefined;
}

function limit(name: string, length: number, max: number): void {
  if (length > max) throw refusal(`${name} has ${length} characters, and the limit is ${max}. Shorten it.`);
}

const regex: Check<{ source: string; flags: string }> = (value, name) => {
  if (typeof value !== "string" && !isRegExp(value)) throw invalid(name, "a RegExp or a string", value);
  const { source, flags } = typeof value === "string" ? { source: value, flags: "" } : value;
  limit(name, source.length, MAX_REGEX_CHARACTERS);
  return { source, flags };
};

const grammar: Check<string> = (value, name) => {
  const text = nonEmptyString(value, name);
  limit(name, text.length, MAX_SOURCE_CHARACTERS);
  return text;
};

const choices: Check<string[]> = (value, name) => {
  const texts = listOf(string, MAX_CHOICES)(value, name);
  if (texts.length === 0) throw invalid(name, "an array of at least one string", value);
  const broken = texts.findIndex((text) => /\p{Surrogate}/u.test(text));
  if (broken >= 0) throw invalid(`${name}[${broken}]`, "text with no half of a surrogate pair", texts[broken]);
  const length = texts.reduce((sum, text) => sum + text.length, 0);
  limit(name, length, MAX_SOURCE_CHARACTERS);
  return texts;
};

export const constraintRules = { schema: checkSchema, regex, grammar, choices };
export type CheckedConstraints = Checked<typeof constraintRules>;

export function checkConstraints(options: CheckedConstraints): void {
  const given = Object.keys(constraintRules).filter((key) => options[key as keyof CheckedConstraints] !== undefined);
  if (given.length > 1) {
    throw new InferenceError("INVALID_ARGUMENT", `${given.join(" and ")} cannot be used together. Keep one of them.`);
  }
}

/** Names the user's constraint in a checkpoint file, so it must stay the same in every release. Null if there is none. */
export function constraintIdentity({ schema, regex, grammar, choices }: CheckedConstraints): unknown {
  if (schema) return { schema: schema.json };
  if (regex) return { regex: regex.source, flags: regex.flags };
  if (grammar !== undefined) return { grammar };
  return choices ? { choices } : null;
}
