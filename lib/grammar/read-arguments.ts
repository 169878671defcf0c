import { InferenceError } from "../errors.js";
import type { JsonSchema } from "./check-schema.js";
import { Budget } from "./limits.js";
import { Branches } from "./schema/branch.js";
import { readSchema } from "./schema/read.js";
import { shapeOf } from "./schema/shape.js";
import { isValid, namedNodes } from "./schema/validate.js";

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const SUBJECT = "The tool's schema";

function objectsOf(schema: JsonSchema) {
  const budget = new Budget(SUBJECT);
  const branches = new Branches(budget);
  return branches
    .of([readSchema(schema, SUBJECT, budget)])
    .filter(({ types }) => types.includes("object"))
    .map((branch) => ({ nodes: branch.nodes, ...shapeOf(branch, branches) }));
}

/** By the identity of a schema, which is our own copy and so never changes. */
const known = new WeakMap<object, ReturnType<typeof objectsOf>>();

/** An argument's bare text as a value: what it means as JSON if the schema allows that, and otherwise the text. */
export function readTagged(schema: JsonSchema, argumentName: string, text: string): unknown {
  const value = parsed(text);
  if (typeof value === "string" || (typeof value === "number" && !Number.isFinite(value))) return text;
  const objects = known.get(schema) ?? objectsOf(schema);
  known.set(schema, objects);
  const budget = new Budget(SUBJECT);
  const writing = objects.filter(({ named, open }) => open || named.includes(argumentName));
  const schemas = (writing.length ? writing : objects).map(({ nodes }) => namedNodes(nodes, argumentName));
  const fits = (candidate: unknown) =>
    schemas.some((nodes) => nodes.every((node) => isValid(node, candidate, false, budget)));
  // Spaces around it, or more digits than a float holds, would be lost.
  const lossy = text !== text.trim() || (/^-?\d+$/.test(text) && !Number.isSafeInteger(value));
  const isText = () => schemas.every((nodes) => nodes.every((node) => isValid(node, text, true, budget)));
  return (lossy && isText()) || (!fits(value) && fits(text)) ? text : value;
}

/** Reads the "quoted" syntax, with the braces of an object. */
export function readQuoted(text: string, quote: string): unknown {
  const pieces: string[] = [];
  const open: string[] = [];
  let expectsKey = false;
  for (let at = 0; at < text.length; ) {
    const char = text.charAt(at);
    const quoted = text.startsWith(quote, at);
    if (quoted || (expectsKey && !/[\s}]/.test(char))) {
      const start = quoted ? at + quote.length : at;
      const end = text.indexOf(quoted ? quote : ":", start);
      if (end < 0) throw malformed(text);
      pieces.push(JSON.stringify(text.slice(start, end)));
      at = quoted ? end + quote.length : end;
      expectsKey = false;
      continue;
    }
    if (char === "{" || char === "[") open.push(char);
    if (char === "}" || char === "]") open.pop();
    if (/\S/.test(char)) expectsKey = (char === "{" || char === ",") && open.at(-1) === "{";
    pieces.push(char);
    at++;
  }
  try {
    return JSON.parse(pieces.join(""));
  } catch (cause) {
    throw malformed(text, { cause });
  }
}

function malformed(text: string, options?: ErrorOptions): InferenceError {
  return new InferenceError(
    "INVALID_OUTPUT",
    `The arguments of a tool call are malformed: ${text.slice(0, 200)}`,
    options,
  );
}
