import { setImmediate } from "node:timers/promises";
import type { JsonSchema } from "./check-schema.js";
import type { ArgumentSyntax, Format } from "./format.js";
import { gbnfRule } from "./gbnf/index.js";
import { Budget, refusal } from "./limits.js";
import type { CheckedConstraints } from "./options.js";
import { constraintIdentity } from "./options.js";
import { type Rule, Rules } from "./rules.js";
import { argumentsGrammar, schemaGrammar } from "./schema/index.js";
import { regexRule } from "./text/emit.js";

export { type CheckedSchema, checkSchema, type JsonSchema, type Schema } from "./check-schema.js";
export type { ArgumentSyntax, Format } from "./format.js";
export type { CheckedConstraints, ConstraintOptions } from "./options.js";
export { checkConstraints, constraintIdentity, constraintRules } from "./options.js";
export { readQuoted, readTagged } from "./read-arguments.js";

const CACHE_CHARACTERS = 8_000_000;
/** The least recently used comes first. */
const cache = new Map<string, string>();
let cached = 0;
let lastTurn: Promise<unknown> = Promise.resolve();

async function derive(
  identity: unknown,
  name: string,
  signal: AbortSignal | undefined,
  make: (rules: Rules) => string,
): Promise<Format> {
  const key = JSON.stringify(identity);
  if (!cache.has(key)) {
    // One in each turn of the event loop, however many calls or tools come at once.
    lastTurn = lastTurn.then(() => setImmediate());
    await lastTurn;
  }
  signal?.throwIfAborted();
  const grammar = cache.get(key) ?? make(new Rules(new Budget(name)));
  if (!cache.delete(key)) cached += key.length + grammar.length;
  cache.set(key, grammar);
  for (const [oldKey, old] of cache) {
    if (cached <= CACHE_CHARACTERS) break;
    cache.delete(oldKey);
    cached -= oldKey.length + old.length;
  }
  return { type: "grammar", grammar };
}

function textRule(rules: Rules, { regex, grammar, choices = [] }: CheckedConstraints): Rule {
  if (grammar !== undefined) return gbnfRule(rules, grammar);
  return regex ? regexRule(rules, regex) : rules.add(rules.texts(choices));
}

/** What the answer has to be, if any of the four options is given. */
export async function answerFormat(options: CheckedConstraints, signal?: AbortSignal): Promise<Format | undefined> {
  const name = (["schema", "regex", "grammar", "choices"] as const).find((key) => options[key] !== undefined);
  if (!name) return undefined;
  return derive(constraintIdentity(options), name, signal, (rules) => {
    if (options.schema) return schemaGrammar(rules, options.schema.json, name);
    const grammar = rules.print([textRule(rules, options)]);
    if (!grammar) throw refusal(`No text can match ${name}. Check it for a part that can never match, or never end.`);
    return grammar;
  });
}

/** A tool's arguments. Messages call the schema `name`. */
export function argumentsFormat(
  schema: JsonSchema,
  syntax: ArgumentSyntax,
  name: string,
  signal?: AbortSignal,
): Promise<Format> {
  const identity = [schema, syntax, syntax.kind === "tagged" && syntax.before("\0")];
  return derive(identity, name, signal, (rules) => argumentsGrammar(rules, schema, syntax, name));
}
