import { isRecord } from "../../checks.js";
import { FREE_FORMATS, INTEGER_FORMATS, STRING_FORMATS } from "./formats.js";
import { type Bounds, canonical, type Language, type Node, TYPES, type Type } from "./node.js";

/** One keyword of one schema object, as it is being read. */
export interface Reading {
  node: Node;
  schema: Record<string, unknown>;
  value: unknown;
  /** The schema at this path below the keyword. */
  child(schema: unknown, key?: string | number): Node;
  resolve(reference: string): Node;
  language(source: string, whole: boolean): Language;
  fail(problem: string): never;
}

type Reader = (reading: Reading) => void;

export const ANNOTATIONS = new Set([
  ...["$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions", "$vocabulary"],
  ...["title", "description", "markdownDescription", "default", "example", "examples", "deprecated"],
  ...["readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"],
  ...["discriminator", "externalDocs", "xml", "enumNames", "enumDescriptions", "propertyOrdering"],
]);

function expect<T>({ value, fail }: Reading, expected: string, test: (value: unknown) => value is T): T {
  return test(value) ? value : fail(`must be ${expected}`);
}

const text = (r: Reading) => expect(r, "a string", (value) => typeof value === "string");
const flag = (r: Reading) => expect(r, "true or false", (value) => typeof value === "boolean");
const number = (r: Reading) => expect(r, "a number", (value) => typeof value === "number");
const list = (r: Reading): unknown[] => expect(r, "an array", Array.isArray);
const entries = (r: Reading) => Object.entries(expect(r, "an object", isRecord));
const children = (r: Reading) => list(r).map((schema, index) => r.child(schema, index));

function count(key: keyof Bounds): Reader {
  return (r) => {
    const value = number(r);
    if (!Number.isInteger(value) || value < 0) r.fail("must be a whole number, 0 or more");
    // No reply is as long as this, and the rules that count to it stay few.
    if (key.startsWith("min") && value > 2 ** 31) r.fail(`must be at most ${2 ** 31}`);
    if (value <= 2 ** 31) r.node[key] = value;
  };
}

/** Draft 4 and OpenAPI 3.0 write a flag beside the inclusive bound. */
function exclusive(key: keyof Bounds, inclusive: string): Reader {
  return (r) => {
    if (r.value !== false) r.node[key] = number(r.value === true ? { ...r, value: r.schema[inclusive] } : r);
  };
}

function restrict(node: Node, values: unknown[]): void {
  const all = values.map((value) => [canonical(value), value] as const);
  node.values = new Map(all.filter(([key]) => node.values?.has(key) ?? true));
}

function format(r: Reading): void {
  const { node, schema } = r;
  const name = text(r);
  const source = STRING_FORMATS.get(name);
  const range = INTEGER_FORMATS.get(name);
  // zod names many formats of its own, and spells each one out as patterns.
  const spelledOut = [schema, ...(Array.isArray(schema.allOf) ? schema.allOf : [])].some((part) => part?.pattern);
  if (range) {
    node.allOf.push(r.child({ minimum: range[0], maximum: range[1], multipleOf: 1 }));
  } else if (source) {
    node.format = r.language(source, true);
    node.hints.push("string");
  } else if (!FREE_FORMATS.has(name) && !spelledOut) {
    r.fail(
      `is "${name}", which cannot be enforced. Add a "pattern", or use one of: ${[...STRING_FORMATS.keys()].join(", ")}`,
    );
  }
}

const set =
  <Key extends keyof Node>(key: Key, read: (reading: Reading) => Node[Key]): Reader =>
  (r) => {
    r.node[key] = read(r);
  };
const child = (r: Reading) => r.child(r.value);

const FOR_ANY_TYPE: Record<string, Reader> = {
  type: set("types", (r) => {
    const names = [r.value].flat().concat(r.schema.nullable === true ? ["null"] : []);
    if (names.some((name) => !TYPES.includes(name as Type))) r.fail(`must be one or more of ${TYPES.join(", ")}`);
    return TYPES.filter((type) => names.includes(type) || (type === "integer" && names.includes("number")));
  }),
  nullable: flag,
  enum: (r) => restrict(r.node, list(r)),
  const: (r) => restrict(r.node, [r.value]),
  format,
  $ref: (r) => r.node.allOf.push(r.resolve(text(r))),
  allOf: set("allOf", (r) => r.node.allOf.concat(children(r))),
  anyOf: set("anyOf", children),
  oneOf: set("oneOf", children),
  not: set("not", child),
};

const FOR_ONE_TYPE: Partial<Record<Type, Record<string, Reader>>> = {
  number: {
    minimum: set("minimum", number),
    maximum: set("maximum", number),
    exclusiveMinimum: exclusive("exclusiveMinimum", "minimum"),
    exclusiveMaximum: exclusive("exclusiveMaximum", "maximum"),
    multipleOf: set("multipleOf", (r) => {
      if (number(r) > 0 && Number.isSafeInteger(number(r) * 16)) return number(r);
      return r.fail(
        "must be a whole number of sixteenths, as floats round the multiples of others. Count a smaller unit in an integer",
      );
    }),
  },
  string: {
    minLength: count("minLength"),
    maxLength: count("maxLength"),
    pattern: set("pattern", (r) => r.language(text(r), false)),
  },
  array: {
    minItems: count("minItems"),
    maxItems: count("maxItems"),
    uniqueItems: set("uniqueItems", flag),
    prefixItems: set("prefixItems", children),
    items(r) {
      if (!Array.isArray(r.value)) r.node.items = child(r);
      else if ("prefixItems" in r.schema) r.fail('must be one schema, beside "prefixItems"');
      else r.node.prefixItems = children(r);
    },
    additionalItems(r) {
      if (Array.isArray(r.schema.items)) r.node.items = child(r);
      else if (!("items" in r.schema)) r.fail('needs an array in "items". Beside "prefixItems", its name is "items"');
    },
  },
  object: {
    minProperties: count("minProperties"),
    maxProperties: count("maxProperties"),
    properties: set("properties", (r) => new Map(entries(r).map(([key, schema]) => [key, r.child(schema, key)]))),
    patternProperties: set("patternProperties", (r) =>
      entries(r).map(([key, schema]) => [r.language(key, false), r.child(schema, key)]),
    ),
    additionalProperties: set("additionalProperties", child),
    propertyNames: set("propertyNames", child),
    required: set("required", (r) =>
      list(r).map((key) => (typeof key === "string" ? key : r.fail("must hold strings"))),
    ),
  },
};

/** Every keyword that is enforced. */
export const KEYWORDS = new Map<string, { read: Reader; type?: Type }>([
  ...Object.entries(FOR_ANY_TYPE).map(([keyword, read]) => [keyword, { read }] as const),
  ...TYPES.flatMap((type) =>
    Object.entries(FOR_ONE_TYPE[type] ?? {}).map(([keyword, read]) => [keyword, { read, type }] as const),
  ),
]);
