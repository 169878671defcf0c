import type { Budget } from "../limits.js";
import { matches } from "../text/machine.js";
import { canonical, itemNodes, type Node, propertyNodes, type Type } from "./node.js";

export function typeOf(value: unknown): Type {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : (typeof value as Type);
}

/**
 * We know only part of each format, so there are two questions: whether the value is valid for `sure`, and otherwise
 * whether it may be.
 */
export function isValid(node: Node, value: unknown, sure: boolean, budget: Budget): boolean {
  const under = (certain: boolean) => (part: Node) => isValid(part, value, certain, budget);
  return (
    fitsOwnKeywords(node, value, sure, budget) &&
    node.allOf.every(under(sure)) &&
    (node.anyOf?.some(under(sure)) ?? true) &&
    (!node.oneOf || (node.oneOf.some(under(sure)) && node.oneOf.filter(under(!sure)).length <= 1)) &&
    !(node.not && under(!sure)(node.not))
  );
}

/** Leaves out allOf, anyOf, oneOf, not and $ref. */
export function fitsOwnKeywords(node: Node, value: unknown, sure: boolean, budget: Budget): boolean {
  budget.step();
  const within = (size: number, min: number, max: number) => size >= min && size <= max;
  const all = (parts: Node[], item: unknown) => parts.every((part) => isValid(part, item, sure, budget));
  if (node.types && !node.types.includes(typeOf(value))) return false;
  if (node.values) {
    const key = canonical(value);
    budget.step(key.length / 64);
    if (!node.values.has(key)) return false;
  }
  if (typeof value === "number") {
    const open = value > node.exclusiveMinimum && value < node.exclusiveMaximum;
    return open && within(value, node.minimum, node.maximum) && (!node.multipleOf || value % node.multipleOf === 0);
  }
  if (typeof value === "string") {
    budget.step(value.length / 64);
    const languages = [node.pattern ?? [], (sure && node.format) || []].flat();
    return (
      within([...value].length, node.minLength, node.maxLength) &&
      languages.every(({ machine }) => matches(machine, value))
    );
  }
  if (Array.isArray(value)) {
    if (node.uniqueItems && new Set(value.map(canonical)).size < value.length) return false;
    return (
      within(value.length, node.minItems, node.maxItems) && value.every((item, i) => all(itemNodes([node], i), item))
    );
  }
  if (typeof value !== "object" || value === null) return true;
  const entries = Object.entries(value);
  return (
    within(entries.length, node.minProperties, node.maxProperties) &&
    node.required.every((key) => Object.hasOwn(value, key)) &&
    entries.every(
      ([key, item]) => all(node.propertyNames ? [node.propertyNames] : [], key) && all(namedNodes([node], key), item),
    )
  );
}

/** The schemas that hold for the property of this name. */
export const namedNodes = (nodes: readonly Node[], name: string): Node[] =>
  nodes.flatMap((node) => propertyNodes(node, name, ({ machine }) => matches(machine, name)));
