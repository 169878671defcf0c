import { unsupported } from "../checks.js";
import { runJob } from "../native.js";
import type { ArgumentSyntax, Format } from "./format.js";
import type { CheckedConstraints } from "./options.js";
import type { JsonSchema } from "./schema.js";

export type { ArgumentSyntax, Format } from "./format.js";
export type { CheckedConstraints, ConstraintOptions } from "./options.js";
export { checkConstraints, constraintIdentity, constraintRules } from "./options.js";
export { type CheckedSchema, checkSchema, type JsonSchema, type Schema } from "./schema.js";

async function jsonFormat(schema: JsonSchema, signal: AbortSignal | undefined): Promise<Format> {
  const grammar = await runJob<string>((addon, address) => addon.convertSchema(...address, JSON.stringify(schema)), {
    signal,
  });
  return { type: "grammar", grammar };
}

export async function answerFormat(options: CheckedConstraints, signal?: AbortSignal): Promise<Format | undefined> {
  if (options.schema) return jsonFormat(options.schema.json, signal);
  if (options.regex) throw unsupported("regex");
  if (options.grammar) return { type: "grammar", grammar: options.grammar };
  return options.choices && { type: "or", elements: options.choices.map((value) => ({ type: "const_string", value })) };
}

/** `name` is what errors call the schema. */
export async function argumentsFormat(
  schema: JsonSchema,
  syntax: ArgumentSyntax,
  name: string,
  signal?: AbortSignal,
): Promise<Format> {
  if (syntax.kind !== "json") throw unsupported(`The ${syntax.kind} syntax of ${name}`);
  return jsonFormat(schema, signal);
}

export function readTagged(_schema: JsonSchema, _argumentName: string, _text: string): unknown {
  throw unsupported("The tagged syntax");
}

export function readQuoted(_text: string, _quote: string): unknown {
  throw unsupported("The quoted syntax");
}
