import { type Check, invalid, isRecord } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { MAX_NESTING, MAX_SOURCE_CHARACTERS, refusal } from "./limits.js";

/** JSON Schema, or a Standard Schema (zod and others): its input schema constrains, and then its `validate` runs. */
export type Schema<T = unknown> =
  | { "~standard": { types?: { output: T } | undefined; jsonSchema: object } }
  // biome-ignore lint/suspicious/noExplicitAny: only `any` lets an interface such as JSONSchema7 stand for a record
  | { [key: string]: any; "~standard"?: never; call?: never };

export type JsonSchema = Record<string, unknown>;

export interface CheckedSchema {
  /** A copy, with its keys in the user's order. */
  json: JsonSchema;
  /** Runs a Standard Schema's own validation and gives its output. Otherwise gives the value. */
  validate(value: unknown): Promise<unknown>;
}

interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[];
}

interface Standard {
  validate?(value: unknown): { value?: unknown; issues?: readonly Issue[] } | Promise<never>;
  jsonSchema?: { input?(options: { target: string }): unknown };
}

const ISSUES_SHOWN = 5;

function copyJson(schema: unknown, name: string): JsonSchema {
  let size = 0;
  const copy = (value: unknown, key: string, depth: number): unknown => {
    size += key.length + (typeof value === "string" ? value.length : 0) + 4;
    if (size > MAX_SOURCE_CHARACTERS) {
      throw refusal(`${name} is longer than ${MAX_SOURCE_CHARACTERS} characters as JSON. Use a smaller one.`);
    }
    if (depth > MAX_NESTING) {
      throw refusal(`${name} contains itself, or nests more than ${MAX_NESTING} deep. Use $ref for recursion.`);
    }
    if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      return value;
    if (Array.isArray(value)) return Array.from(value, (item) => copy(item, key, depth + 1));
    if (!isRecord(value)) throw refusal(invalid(`"${key}" in ${name}`, "a JSON value", value).message);
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(entries.map(([inner, item]) => [inner, copy(item, inner, depth + 1)]));
  };
  if (!isRecord(schema)) throw invalid(name, "a JSON Schema object, or a Standard Schema such as zod's", schema);
  return copy(schema, "", 0) as JsonSchema;
}

function inputSchema(standard: Standard, name: string): unknown {
  if (typeof standard.jsonSchema?.input !== "function") {
    throw refusal(
      `${name} is a Standard Schema that cannot describe itself as JSON Schema. ` +
        "Use a release of its library that can (zod 4.2 or later, and not zod/mini), or pass JSON Schema.",
    );
  }
  try {
    return standard.jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new InferenceError("INVALID_SCHEMA", `${name} has no form as JSON Schema: ${messageOf(cause)}`, { cause });
  }
}

function describe({ message, path = [] }: Issue): string {
  const keys = path.map((part) => String(typeof part === "object" ? part.key : part));
  return keys.length ? `${keys.join(".")}: ${message}` : message;
}

export const checkSchema: Check<CheckedSchema> = (value, name) => {
  const standard = (value as { "~standard"?: Standard } | null | undefined)?.["~standard"];
  if (!standard) return { json: copyJson(value, name), validate: async (output) => output };
  return {
    json: copyJson(inputSchema(standard, name), name),
    async validate(output) {
      if (!standard.validate) return output;
      const result = await standard.validate(output);
      if (!result.issues) return result.value;
      const issues = result.issues.slice(0, ISSUES_SHOWN).map(describe).join("; ");
      throw new InferenceError("INVALID_OUTPUT", `The model's output fails the validation of ${name}: ${issues}`, {
        cause: { issues: result.issues, value: output },
      });
    },
  };
};
