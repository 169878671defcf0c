import type { Branch, Branches } from "./branch.js";
import { isValid } from "./validate.js";

/** Which properties we write in an object. */
export interface Shape {
  /** In the schema's order. */
  named: string[];
  required: Set<string>;
  /** Whether others may follow them. */
  open: boolean;
  /** A name that is required and also ruled out. */
  impossible: boolean;
}

/**
 * Where a schema lists properties, we write others only if it gives them a schema of their own. Most authors mean that
 * list as complete, and a model that may invent keys does.
 */
export function shapeOf({ nodes }: Branch, branches: Branches): Shape {
  const names = nodes.flatMap((node) => node.propertyNames ?? []);
  const required = new Set(nodes.flatMap((node) => node.required));
  const listed = nodes.flatMap((node) => [...(node.properties?.keys() ?? [])]);
  const described = nodes.some(
    ({ patternProperties, additionalProperties: other }) =>
      patternProperties.length > 0 || (other && !other.blank && other.types?.length !== 0),
  );
  const free = nodes.every((node) => !node.properties || (listed.length === 0 && node.additionalProperties?.blank));
  const closed = nodes.some(
    (node) => node.additionalProperties?.types?.length === 0 && node.patternProperties.length === 0,
  );
  const open = (described || free) && !closed;
  const lists = open ? branches.of(names).map((branch) => branches.values(branch)) : [];
  const few = lists.flat().filter((name) => typeof name === "string");
  const allowed = (name: string) => names.every((node) => isValid(node, name, true, branches.budget));
  const named = [...new Set([...listed, ...few, ...required])];
  branches.budget.step(named.length);
  return {
    named: named.filter(allowed),
    required,
    open: lists.includes(undefined),
    impossible: ![...required].every(allowed),
  };
}
