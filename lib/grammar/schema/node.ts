import type { Machine } from "../text/machine.js";

export const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"] as const;
export type Type = (typeof TYPES)[number];

/** Lower bounds, and upper ones. Each is a keyword. */
export const LOWER = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"] as const;
export const UPPER = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"] as const;
export type Bounds = Record<(typeof LOWER)[number] | (typeof UPPER)[number], number>;

export const NO_BOUNDS: Bounds = {
  ...{ minimum: -Infinity, exclusiveMinimum: -Infinity, minLength: 0, minItems: 0, minProperties: 0 },
  ...{
    maximum: Infinity,
    exclusiveMaximum: Infinity,
    maxLength: Infinity,
    maxItems: Infinity,
    maxProperties: Infinity,
  },
};

export interface Language {
  /** Equal for equal languages. */
  key: string;
  machine: Machine;
}

/** One schema object, checked, with the spellings of the drafts made alike. */
export interface Node extends Bounds {
  id: number;
  /** Names it in messages. */
  where: string;
  /** With "integer" wherever there is "number". Empty for a schema that nothing is valid under. */
  types?: readonly Type[];
  /** The types that its keywords speak of. */
  hints: Type[];
  /** By their `canonical` text. */
  values?: Map<string, unknown>;
  multipleOf?: number;
  pattern?: Language;
  /** Only part of what the format allows. */
  format?: Language;
  prefixItems: Node[];
  items?: Node;
  uniqueItems?: boolean;
  properties?: Map<string, Node>;
  patternProperties: [Language, Node][];
  additionalProperties?: Node;
  propertyNames?: Node;
  required: readonly string[];
  /** With the target of `$ref`. */
  allOf: Node[];
  anyOf?: Node[];
  oneOf?: Node[];
  not?: Node;
  /** It has no keyword but annotations. */
  blank: boolean;
}

export function blankNode(id: number, where: string): Node {
  return {
    ...NO_BOUNDS,
    id,
    where,
    hints: [],
    prefixItems: [],
    patternProperties: [],
    required: [],
    allOf: [],
    blank: true,
  };
}

export function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, item]) => JSON.stringify(key) + canonical(item))
    .sort()}}`;
}

/** The schemas that `node` sets for a property, given which patterns its name matches. */
export function propertyNodes(node: Node, name: string | undefined, fits: (pattern: Language) => boolean): Node[] {
  const declared = name === undefined ? undefined : node.properties?.get(name);
  const found = node.patternProperties.flatMap(([pattern, schema]) => (fits(pattern) ? [schema] : []));
  if (declared) return [declared, ...found];
  return found.length === 0 && node.additionalProperties ? [node.additionalProperties] : found;
}

export const itemNodes = (nodes: readonly Node[], index: number): Node[] =>
  nodes.flatMap((node) => node.prefixItems[index] ?? node.items ?? []);
