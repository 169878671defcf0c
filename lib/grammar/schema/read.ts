import { unescape as percentDecoded } from "node:querystring";
import { isRecord } from "../../checks.js";
import type { JsonSchema } from "../check-schema.js";
import { type Budget, MAX_REGEX_CHARACTERS, refusal } from "../limits.js";
import { regexMachine } from "../text/regex.js";
import { ANNOTATIONS, KEYWORDS } from "./keywords.js";
import { blankNode, type Language, type Node } from "./node.js";

const below = (path: string, key: string | number) =>
  `${path}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;

/** JSON Schema reads patterns with the Unicode flag, but many in use are valid only without it. */
function flagsFor(source: string): string {
  try {
    return new RegExp(source, "u").flags;
  } catch {
    return "";
  }
}

function anchorsIn(value: unknown, path: string, found: Map<string, string>): Map<string, string> {
  if (typeof value !== "object" || value === null) return found;
  for (const [key, item] of Object.entries(value)) {
    if (key === "$anchor" && typeof item === "string") found.set(`#${item}`, path);
    else if (key === "$id" && typeof item === "string" && item.startsWith("#")) found.set(item, path);
    else anchorsIn(item, below(path, key), found);
  }
  return found;
}

/** Refuses a schema that applies itself to the very same value, which no validator can finish. */
function checkLoops(nodes: Iterable<Node>, budget: Budget): void {
  const heights = new Map<Node, number | undefined>();
  const visit = (node: Node, depth: number): number => {
    if (!heights.has(node)) {
      budget.nest(depth);
      heights.set(node, undefined);
      const parts = [node.allOf, node.anyOf ?? [], node.oneOf ?? [], node.not ?? []].flat();
      heights.set(node, 1 + parts.reduce((height, part) => Math.max(height, visit(part, depth + 1)), 0));
    }
    const height = heights.get(node);
    if (height === undefined) throw refusal(`${node.where} refers to itself with no property or item between.`);
    budget.nest(height);
    return height;
  };
  for (const node of nodes) visit(node, 0);
}

/** Checks every keyword that the root reaches. Messages call the schema `name`. */
export function readSchema(root: JsonSchema, name: string, budget: Budget): Node {
  const nodes = new Map<string, Node>();
  const languages = new Map<string, Language>();
  const pending: (() => void)[] = [];
  let anchors: Map<string, string> | undefined;
  const hasBase = (schema: unknown) =>
    schema !== root && isRecord(schema) && typeof schema.$id === "string" && !schema.$id.startsWith("#");

  function nodeAt(schema: unknown, path: string, rebased: boolean): Node {
    const known = nodes.get(path);
    if (known) return known;
    budget.step(10 + path.length / 16);
    const node = blankNode(nodes.size, `${name} at ${path}`);
    nodes.set(path, node);
    if (isRecord(schema)) pending.push(() => read(node, schema, path, rebased || hasBase(schema)));
    else if (schema === false) Object.assign(node, { types: [], blank: false });
    else if (schema !== true) throw refusal(`${node.where} must be a schema: an object, true or false.`);
    return node;
  }

  function resolve(reference: string): Node | undefined {
    const base = typeof root.$id === "string" ? root.$id.replace(/#$/, "") : "";
    let pointer = (reference.startsWith(base) ? reference.slice(base.length) : reference) || "#";
    if (!/^#(\/|$)/.test(pointer)) {
      anchors ??= anchorsIn(root, "#", new Map());
      if (!anchors.has(pointer)) return undefined;
      pointer = anchors.get(pointer) as string;
    }
    let [schema, path, rebased]: [unknown, string, boolean] = [root, "#", false];
    for (const part of pointer.split("/").slice(1)) {
      const key = percentDecoded(part).replaceAll("~1", "/").replaceAll("~0", "~");
      if (typeof schema !== "object" || schema === null || !Object.hasOwn(schema, key)) return undefined;
      rebased ||= hasBase(schema);
      [schema, path] = [(schema as JsonSchema)[key], below(path, key)];
    }
    return nodeAt(schema, path, rebased);
  }

  function read(node: Node, schema: JsonSchema, path: string, rebased: boolean): void {
    for (const [keyword, value] of Object.entries(schema)) {
      if (ANNOTATIONS.has(keyword) || keyword.startsWith("x-")) continue;
      const subject = `"${keyword}" in ${node.where}`;
      const fail = (problem: string): never => {
        throw refusal(`${subject} ${problem}.`);
      };
      const { read, type } =
        KEYWORDS.get(keyword) ??
        fail('cannot be enforced. Remove it, or if it is only a note, start its name with "x-"');
      budget.subject = subject;
      node.blank = false;
      if (type) node.hints.push(type);
      read({
        ...{ node, schema, value, fail },
        child: (inner, key) =>
          nodeAt(inner, key === undefined ? below(path, keyword) : below(below(path, keyword), key), rebased),
        resolve(reference) {
          if (rebased) fail('lies within another "$id". Move that schema into "$defs", without its "$id"');
          return (
            resolve(reference) ?? fail(`is "${reference}", which is not within the schema. Put its target in "$defs"`)
          );
        },
        language(source, whole) {
          if (source.length > MAX_REGEX_CHARACTERS) fail(`is longer than ${MAX_REGEX_CHARACTERS} characters`);
          const id = `${whole} ${source}`;
          const language = languages.get(id) ?? {
            key: `/${languages.size}`,
            machine: regexMachine({ source, flags: flagsFor(source) }, whole, budget),
          };
          languages.set(id, language);
          return language;
        },
      });
    }
  }

  const node = nodeAt(root, "#", false);
  for (const work of pending) work();
  budget.subject = name;
  checkLoops(nodes.values(), budget);
  return node;
}
