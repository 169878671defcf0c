import Ajv7 from "ajv";
import Ajv2019 from "ajv/dist/2019.js";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { checkOptions } from "../../lib/checks.js";
import { answerFormat, type ConstraintOptions, checkSchema, constraintRules } from "../../lib/grammar/index.js";
import { interpret } from "./ebnf.js";

const options = { strict: false, logger: false, addUsedSchema: false, ownProperties: true } as const;
const [draft7, draft2019, draft2020] = [new Ajv7(options), new Ajv2019(options), new Ajv2020(options)].map((ajv) =>
  addFormats(ajv),
);

export function validator(schema: unknown): (value: unknown) => boolean {
  const { json } = checkSchema(schema, "schema");
  const draft = String(json.$schema);
  const ajv = draft.includes("draft-07") ? draft7 : draft.includes("2019") ? draft2019 : draft2020;
  return (ajv as Ajv7).compile({ $id: "urn:test:root", ...json });
}

export const formatOf = async (constraint: ConstraintOptions) =>
  answerFormat(checkOptions(constraint, constraintRules, "test"));
export const languageOf = async (constraint: ConstraintOptions) => interpret(await formatOf(constraint));

/** JSON with our whitespace. */
export function written(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, item]) => `${JSON.stringify(key)}: ${written(item)}`)
    .join(", ")}}`;
}

export function parseFinite(text: string): unknown {
  return JSON.parse(text, (_, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`Not finite: ${text}`);
    return value;
  });
}

export const object = (properties: object, rest: object = {}) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  ...rest,
});
