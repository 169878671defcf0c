import type { JsonSchema } from "../check-schema.js";
import type { ArgumentSyntax } from "../format.js";
import { refusal } from "../limits.js";
import type { Item, Rule, Rules } from "../rules.js";
import { type Branch, keyOf } from "./branch.js";
import { blankNode, type Node } from "./node.js";
import { jsonNotation, literalOf, quotedNotation, taggedNotation } from "./notation.js";
import { readSchema } from "./read.js";
import { shapeOf } from "./shape.js";
import { namedNodes, typeOf } from "./validate.js";
import { Writer } from "./writer.js";

function finish(writer: Writer, start: Rule, name: string): string {
  const grammar = writer.rules.print([start]);
  if (grammar) return grammar;
  const where = writer.rules.blocking(start).findLast((rule) => writer.places.has(rule));
  throw refusal(
    `No value can be written for ${(where && writer.places.get(where)) ?? name}: ` +
      "its keywords rule each other out, or it requires itself without end.",
  );
}

export function schemaGrammar(rules: Rules, schema: JsonSchema, name: string): string {
  const writer = new Writer(rules, jsonNotation(rules));
  return finish(writer, writer.value([readSchema(schema, name, rules.budget)]), name);
}

/** A tagged value is read without its neighbours, so its text has to mean the same in every branch. */
function checkUnambiguous(writer: Writer, roots: Branch[], name: string): void {
  const { branches } = writer;
  const shapes = roots.map((root) => ({ root, ...shapeOf(root, branches) }));
  for (const argument of roots.length > 1 ? new Set([...shapes.flatMap(({ named }) => named), ""]) : []) {
    const kinds = shapes
      .filter(({ named, open }) => open || named.includes(argument))
      .map(({ root }) =>
        branches
          .of(namedNodes(root.nodes, argument))
          .flatMap((one) => branches.values(one)?.map(typeOf) ?? one.written),
      );
    const others = new Set(kinds.flat().filter((type) => type !== "string"));
    if (kinds.some((types) => types.includes("string") && [...others].some((type) => !types.includes(type)))) {
      throw refusal(
        `The argument "${argument}" of ${name} is a string in one alternative and something else in another, ` +
          "which this model's tool calls cannot tell apart. Give the two different names.",
      );
    }
  }
}

function taggedWays(
  writer: Writer,
  nodes: Node[],
  syntax: ArgumentSyntax & { kind: "tagged" },
  name: string,
): Item[][] {
  const { rules } = writer;
  const tagged = taggedNotation(rules, syntax);
  const json = jsonNotation(rules, syntax.after.trim());
  const literal = (value: unknown) =>
    typeof value === "string" ? tagged.literal(value) : literalOf(value, json) + syntax.after;
  const argument = (schemas: Node[]) =>
    rules.share(`argument ${keyOf(schemas)}`, (rule) => {
      if (schemas[0]) writer.places.set(rule, schemas[0].where);
      return writer.ways(schemas, literal, (branch, type) =>
        type === "string"
          ? writer.typed(branch, type, tagged)
          : [...writer.typed(branch, type), rules.text(syntax.after)],
      );
    });
  const listed = (): never => {
    throw refusal(
      `"enum" or "const" at the top of ${name} cannot be enforced in this model's tool calls. List its properties.`,
    );
  };
  checkUnambiguous(
    writer,
    writer.branches.of(nodes).filter(({ types }) => types.length > 0),
    name,
  );
  return writer.ways(nodes, listed, (branch) => writer.object(branch, tagged, argument));
}

export function argumentsGrammar(rules: Rules, schema: JsonSchema, syntax: ArgumentSyntax, name: string): string {
  const root = readSchema(schema, name, rules.budget);
  const nodes = [{ ...blankNode(-1, root.where), types: ["object"], blank: false } satisfies Node, root];
  const marker = syntax.kind === "tagged" ? syntax.after.trim() : undefined;
  const writer = new Writer(
    rules,
    syntax.kind === "quoted" ? quotedNotation(rules, syntax.quote) : jsonNotation(rules, marker),
  );
  if (!writer.branches.of(nodes).some(({ types }) => types.length > 0)) {
    throw refusal(`${name} must describe an object, with a property for each argument.`);
  }
  return finish(
    writer,
    syntax.kind === "tagged" ? rules.add(taggedWays(writer, nodes, syntax, name)) : writer.value(nodes),
    name,
  );
}
