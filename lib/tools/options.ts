import {
  anything,
  boolean,
  type Check,
  type Checked,
  callback,
  checkOptions,
  integer,
  invalid,
  isRecord,
  record,
  string,
} from "../checks.js";
import { InferenceError } from "../errors.js";
import { type CheckedSchema, checkSchema, type Schema } from "../grammar/index.js";
import type { OfferedTool, ToolCall } from "../text/index.js";

// biome-ignore lint/suspicious/noExplicitAny: a JSON Schema says nothing of the type, and tools of all types share a record
export interface Tool<A = any> {
  description?: string | undefined;
  /** Describes an object. */
  parameters: Schema<A>;
  /**
   * Its result goes to the model: a string as it is, anything else as JSON, and what it throws as an error. It holds no
   * slot, so it may await a person or call the model. If any call of a round has none, none is run.
   */
  execute?(args: A, context: { signal: AbortSignal; call: ToolCall }): unknown;
}

/** Only infers `execute`'s argument type. */
// biome-ignore lint/suspicious/noExplicitAny: as for Tool
export function tool<A = any>(tool: Tool<A>): Tool<A> {
  return tool;
}

export interface ToolOptions {
  /** Up to 256, by name. A name has up to 128 letters, digits and `_-./:`. */
  tools?: Readonly<Record<string, Tool>> | undefined;
  /** Default "auto". "required" and a name bind the first round only, so that the model can then answer. */
  toolChoice?: "auto" | "none" | "required" | { name: string } | undefined;
  /** Whether a round may hold several calls, if the model's format can. Default true. */
  parallelToolCalls?: boolean | undefined;
  /** Rounds of `execute`, from 0 to 1,000, before the reply is returned as it stands. Default 8. */
  maxSteps?: number | undefined;
}

export interface CheckedTool extends OfferedTool, Pick<CheckedSchema, "validate">, Pick<Tool, "execute"> {}

const MAX_TOOLS = 256;

function checkTool(name: string, value: unknown, path: string): CheckedTool {
  const fields = record(value, path);
  const rules = {
    description: (given: unknown) => string(given, `${path}.description`),
    parameters: anything,
    execute: (given: unknown) => callback<Required<Tool>["execute"]>()(given, `${path}.execute`).bind(value),
  };
  // `execute` may be inherited.
  const { description, parameters, execute } = checkOptions({ ...fields, execute: fields.execute }, rules, path);
  const { json, validate } = checkSchema(parameters, `${path}.parameters`);
  return { name, description, parameters: json, validate, execute };
}

const tools: Check<CheckedTool[]> = (value, name) => {
  if (!isRecord(value)) throw invalid(name, "an object that holds each tool under its name", value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  if (entries.length > MAX_TOOLS) throw invalid(`The number of ${name}`, `at most ${MAX_TOOLS}`, entries.length);
  return entries.map(([key, item]) => {
    if (/^[\p{L}\p{N}_./:-]{1,128}$/u.test(key)) return checkTool(key, item, `${name}.${key}`);
    throw invalid(`Each name in ${name}`, "from 1 to 128 letters, digits and _-./:", key);
  });
};

const toolChoice: Check<NonNullable<ToolOptions["toolChoice"]>> = (value, name) => {
  if (value === "auto" || value === "none" || value === "required") return value;
  if (!isRecord(value)) throw invalid(name, '"auto", "none", "required" or { name }', value);
  return { name: string(checkOptions(value, { name: anything }, name).name, `${name}.name`) };
};

export const toolRules = { tools, toolChoice, parallelToolCalls: boolean, maxSteps: integer(0, 1000) };

export function checkToolChoice({ tools = [], toolChoice }: Checked<typeof toolRules>): void {
  if (tools.length === 0 && (toolChoice === "required" || typeof toolChoice === "object")) {
    throw new InferenceError("INVALID_ARGUMENT", "toolChoice asks for a call, but there are no tools. Pass some.");
  }
  const names = tools.map(({ name }) => name);
  if (typeof toolChoice === "object" && !names.includes(toolChoice.name)) {
    throw invalid("toolChoice.name", `one of the tools (${names.join(", ")})`, toolChoice.name);
  }
}

/** Without the functions, which cannot go to the tokenizer's thread. */
export function offered(tools: readonly CheckedTool[] = []): OfferedTool[] {
  return tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
}
