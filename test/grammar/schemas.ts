import { z } from "zod";
import { seeded } from "../support.js";
import { object } from "./support.js";

const short = { type: "string", maxLength: 12 };
const digit = { type: "integer", minimum: 0, maximum: 9 };
const Tree: z.ZodType = z.object({
  leaf: z.boolean(),
  get children() {
    return z.array(Tree).max(2).optional();
  },
});

/** Each with a value that must be allowed. */
export const PICKED: [name: string, schema: object, example: unknown][] = [
  ["zod: integer", z.object({ age: z.number().int() }), { age: -9007199254740991 }],
  ["zod: email", z.object({ email: z.email() }), { email: "ann.lee+x@mail.example.com" }],
  ["zod: short email", z.email().max(24), "ann@example.com"],
  ["zod: uuid", z.uuid(), "123e4567-e89b-42d3-a456-426614174000"],
  ["zod: datetime", z.iso.datetime(), "2024-02-29T23:59:59.123Z"],
  ["zod: datetime with an offset", z.iso.datetime({ offset: true }), "2031-12-31T00:00:00-08:00"],
  ["zod: date and time", z.tuple([z.iso.date(), z.iso.time({ precision: 0 })]), ["2000-02-29", "07:05:00"]],
  ["zod: duration", z.iso.duration(), "P3DT4H"],
  ["zod: url", z.url().max(40), "https://example.com:8080/a?b=c#d"],
  ["zod: addresses", z.tuple([z.ipv4(), z.ipv6()]), ["192.168.0.255", "2001:db8::1"]],
  ["zod: affixes", z.string().startsWith("a").endsWith("z").max(8), "a to z"],
  ["zod: base64", z.base64().max(12), "aGVsbG8="],
  [
    "zod: discriminated union",
    z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("dot") }),
      z.object({ kind: z.literal("disc"), r: z.number().positive() }),
    ]),
    { kind: "disc", r: 0.25 },
  ],
  [
    "zod: nullable and optional",
    z.object({ a: z.boolean().nullable(), b: z.int().optional(), c: z.int().default(1) }),
    { a: null, c: 2 },
  ],
  ["zod: record", z.record(z.string().max(5), z.boolean()), { "a b": true, é: false }],
  ["zod: record of an enum", z.record(z.enum(["x", "y"]), z.int()), { x: 1, y: 2 }],
  ["zod: catchall", z.object({ id: z.int() }).catchall(z.boolean()), { id: 1, is: true }],
  ["zod: recursion", Tree, { leaf: false, children: [{ leaf: false, children: [{ leaf: true }] }] }],
  ["zod: tuple with a rest", z.tuple([z.literal("sum")], z.int().min(1).max(5)), ["sum", 1, 5]],
  ["zod: never", z.strictObject({ a: z.never().optional(), b: z.null() }), { b: null }],
  [
    "pydantic",
    {
      $defs: {
        Cat: object({ pet_type: { const: "cat", title: "Pet Type", type: "string" }, lives: digit }, { title: "Cat" }),
        Dog: object({
          pet_type: { enum: ["dog"], type: "string" },
          size: { $ref: "#/$defs/Size", description: "Grown" },
        }),
        Size: { enum: ["small", "large"], title: "Size", type: "string" },
      },
      ...object({
        pet: {
          discriminator: { mapping: { cat: "#/$defs/Cat", dog: "#/$defs/Dog" }, propertyName: "pet_type" },
          oneOf: [{ $ref: "#/$defs/Cat" }, { $ref: "#/$defs/Dog" }],
        },
        born: { anyOf: [{ format: "date", type: "string" }, { type: "null" }], default: null },
        sizes: { items: { $ref: "#/$defs/Size" }, type: "array", uniqueItems: true },
      }),
    },
    { pet: { pet_type: "dog", size: "large" }, born: "2020-01-31", sizes: ["small", "large"] },
  ],
  [
    "a strict tool",
    object(
      { city: { ...short, description: "Where" }, unit: { type: ["string", "null"], enum: ["C", "F", null] } },
      { additionalProperties: false },
    ),
    { city: "São Paulo", unit: null },
  ],
  [
    "draft 7",
    {
      $schema: "http://json-schema.org/draft-07/schema#",
      definitions: { "a/b c": digit },
      type: "array",
      items: [{ $ref: "#/definitions/a~1b%20c" }, short],
      additionalItems: { type: "boolean" },
      minItems: 3,
      maxItems: 4,
    },
    [1, "", true, false],
  ],
  [
    "draft 2019-09",
    {
      $schema: "https://json-schema.org/draft/2019-09/schema",
      $defs: { n: { $anchor: "n", ...digit } },
      $ref: "#n",
      minimum: 7,
    },
    8,
  ],
  ["allOf", { allOf: [object({ a: digit }), object({ a: { minimum: 5 }, b: short })] }, { a: 5, b: "x" }],
  [
    "allOf that closes",
    { allOf: [{ properties: { a: digit }, additionalProperties: false }, { properties: { b: digit } }] },
    { a: 1 },
  ],
  ["oneOf by range", { type: "integer", oneOf: [{ maximum: -1 }, { minimum: 10, maximum: 20 }] }, 20],
  ["oneOf by keys", { oneOf: [object({ a: digit }), object({ b: digit })] }, { b: 1 }],
  ["oneOf of values that overlap", { oneOf: [{ enum: [1, 2] }, { enum: [2, 3] }] }, 3],
  ["oneOf by pattern", { type: "string", maxLength: 4, oneOf: [{ pattern: "^a" }, { pattern: "^b" }] }, "bad"],
  ["not", { enum: ["a", "b", null], not: { const: "a" } }, "b"],
  [
    "OpenAPI",
    object({ n: { type: "integer", format: "int32", nullable: true, example: 1, "x-unit": "m" } }),
    { n: 2147483647 },
  ],
  [
    "patternProperties",
    { patternProperties: { "^n_[a-z]$": digit, "^s_[a-z]$": short }, additionalProperties: false, maxProperties: 2 },
    { n_a: 1, s_b: "" },
  ],
  [
    "counted properties",
    { properties: { a: digit, b: digit, c: digit }, minProperties: 2, maxProperties: 2 },
    { a: 1, c: 2 },
  ],
  [
    "odd keys",
    object(JSON.parse('{"": {"const": 1}, "a\\"b\\n": {"const": 2}, "é😀": {"const": 3}}')),
    { "": 1, 'a"b\n': 2, "é😀": 3 },
  ],
  ["constants", { enum: [{ a: [1, null] }, "\0\ud800", 1.5e300] }, { a: [1, null] }],
  [
    "multiples",
    { prefixItems: [3, 1000, 0.25].map((multipleOf) => ({ type: "number", multipleOf })), minItems: 3 },
    [-12, 7000, 1.75],
  ],
  ["a lookahead", { type: "string", pattern: "^(?=.*\\d)(?!.*00)[a-c\\d]{3,6}$" }, "ab0c"],
];

const FORMATS = [
  "date",
  "time",
  "date-time",
  "duration",
  "email",
  "hostname",
  "ipv4",
  "ipv6",
  "uri",
  "uuid",
  "json-pointer",
];
const PATTERNS = [
  "^[A-Z]{2}-\\d{3}$",
  "^#[0-9a-f]{6}$",
  "^[a-z]+( [a-z]+)?$",
  "cat|dog",
  '^"\\w+"$',
  "^\\S+$",
  "\\.txt$",
  "^(?!x)\\w\\b",
];
const KEYS = ["name", "id", "kind", "count", "note", "is ok", "naïve", "items", "x"];

/** All can be satisfied, and have short values. */
export function randomSchemas(seed: number, count: number): object[] {
  const { below } = seeded(seed);
  const pick = <T>(items: readonly T[]) => items[below(items.length)] as T;
  const maybe = (part: object) => (below(2) ? part : {});
  const range = (type: string, scale: number) => {
    const low = (below(200) - 100) * scale;
    const high = low + (7 + below(300)) * scale;
    return {
      type,
      ...maybe({ [pick(["minimum", "exclusiveMinimum"])]: low }),
      ...maybe({ [pick(["maximum", "exclusiveMaximum"])]: high }),
    };
  };
  const leaves: (() => object)[] = [
    () => ({ type: "string", maxLength: 5 + below(25), ...maybe({ minLength: below(5) }) }),
    () => ({ type: "string", pattern: pick(PATTERNS), maxLength: 8 + below(6) }),
    () =>
      ((format) => ({ type: "string", format, ...(/email|uri|pointer|host/.test(format) && { maxLength: 18 }) }))(
        pick(FORMATS),
      ),
    () => ({ ...range("integer", pick([1, 1000])), ...maybe({ multipleOf: pick([2, 5]) }) }),
    () => range("number", pick([1, 0.01, 1e-7])),
    () => ({ enum: ["red", 'say "hi"', 3, null, [1], { a: true }].slice(below(3), 3 + below(4)) }),
    () => ({ type: pick(["boolean", ["boolean", "null"], ["integer", "null"]]) }),
    () => ({ type: ["string", "integer"], maxLength: 6, minimum: 0, maximum: 99 }),
  ];
  const record = (depth: number, start = below(KEYS.length - 3)) => {
    const keys = KEYS.slice(start, start + 1 + below(3));
    const properties = Object.fromEntries(keys.map((key) => [key, any(depth)]));
    return {
      type: "object",
      properties,
      required: keys.filter(() => below(3)),
      ...maybe({ additionalProperties: false }),
    };
  };
  const branches: ((depth: number) => object)[] = [
    record,
    record,
    (depth) => ({ type: "array", items: any(depth), minItems: below(2), maxItems: 1 + below(3) }),
    (depth) => ({ type: "array", prefixItems: [any(depth), any(depth)], items: false, minItems: below(3) }),
    (depth) => ({
      type: "object",
      propertyNames: { maxLength: 6 },
      additionalProperties: any(depth),
      maxProperties: 2,
    }),
    (depth) => ({ anyOf: [any(depth), any(depth)] }),
    (depth) => ({ oneOf: ["a", "b"].map((tag) => object({ tag: { const: tag }, value: any(depth) })) }),
    (depth) => ({ allOf: [object({ first: any(depth) }), object({ second: any(depth) })] }),
    () => object({ shared: { $ref: "#/$defs/shared" } }),
  ];
  const any = (depth: number): object => (depth === 0 || below(3) ? pick(leaves)() : pick(branches)(depth - 1));
  return Array.from({ length: count }, () => ({ ...pick(branches)(1), $defs: { shared: pick(leaves)() } }));
}
