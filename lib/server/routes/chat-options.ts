// Tools, response formats and reasoning, from OpenAI's terms into the library's.

import { type Check, listOf, nonEmptyString, oneOf, record, string } from "../../checks.js";
import { type GenerateOptions, InferenceError, type Model, type Tool } from "../../index.js";
import { ApiError, refusal } from "../errors.js";
import { fields, idle, only } from "../fields.js";

const NO_PARAMETERS = { type: "object", properties: {} };

// Schemas are always enforced, which is all that `strict` can ask for.
const toolFields = fields(
  {
    type: only("function"),
    function: fields({ name: nonEmptyString, description: string, parameters: record, strict: idle }, "name"),
    cache_control: idle,
  },
  "function",
);

export const tools: Check<Record<string, Tool>> = (value, name) => {
  const byName = new Map<string, Tool>();
  for (const { function: one } of listOf(toolFields, 256)(value, name)) {
    if (byName.has(one.name)) throw refusal(name, `${name} has two functions named "${one.name}". Rename one.`);
    const parameters = Object.keys(one.parameters ?? {}).length > 0 ? one.parameters : undefined;
    byName.set(one.name, { description: one.description, parameters: parameters ?? NO_PARAMETERS });
  }
  return Object.fromEntries(byName);
};

const namedChoice = fields({ type: only("function"), function: fields({ name: string }, "name") }, "function");

export const toolChoice: Check<GenerateOptions["toolChoice"]> = (value, name) =>
  typeof value === "string" ? oneOf("auto", "none", "required")(value, name) : namedChoice(value, name).function;

export function checkToolChoice(choice: GenerateOptions["toolChoice"], offered: Record<string, Tool> = {}): void {
  const names = Object.keys(offered);
  if (typeof choice === "object" ? names.includes(choice.name) : choice !== "required" || names.length > 0) return;
  throw refusal("tool_choice", `tool_choice asks for a function that is not in tools (${names.join(", ") || "none"}).`);
}

const formatFields = fields(
  {
    type: oneOf("text", "json_object", "json_schema"),
    json_schema: fields({ name: idle, description: string, schema: record, strict: idle }, "schema"),
  },
  "type",
);

export const responseFormat: Check<{ schema?: Record<string, unknown>; description?: string }> = (value, name) => {
  const { type, json_schema } = formatFields(value, name);
  if ((type === "json_schema") !== !!json_schema) {
    throw refusal(`${name}.json_schema`, `${name}.json_schema and the type "json_schema" need each other.`);
  }
  return json_schema ?? (type === "json_object" ? { schema: { type: "object" } } : {});
};

/** The template's nearest effort, and the tokens of reasoning that stand for it where the template knows none. */
const EFFORTS = {
  minimal: ["low", 256],
  low: ["low", 1024],
  medium: ["medium", 8192],
  high: ["high", undefined],
  xhigh: ["high", undefined],
  max: ["high", undefined],
} as const;

export const reasoningEffort = oneOf("none", ...(Object.keys(EFFORTS) as (keyof typeof EFFORTS)[]));

export async function reasoningFor(
  model: Model,
  level: ReturnType<typeof reasoningEffort> | undefined,
): Promise<GenerateOptions["reasoning"]> {
  if (level === undefined) return undefined;
  if (level === "none") return false;
  const [effort, maxTokens] = EFFORTS[level];
  for (const reasoning of [{ effort }, { maxTokens }]) {
    const unsupported = await model.tokenize("Hi", { reasoning }).then(
      () => false,
      (error) => error instanceof InferenceError && error.code === "UNSUPPORTED",
    );
    if (!unsupported) return reasoning;
  }
  // OpenAI's default, which clients send unasked.
  if (level === "medium") return undefined;
  const message = "This model does not reason. Leave reasoning_effort out, or use a model that does.";
  throw new ApiError(400, "unsupported_value", message, "reasoning_effort");
}
