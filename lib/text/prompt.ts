import { isUint32Array } from "node:util/types";
import { boolean, type Check, invalid, isRecord, listOf, nonEmptyString, oneOf, record, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { JsonSchema } from "../grammar/index.js";
import { type MediaPart, mediaPartChecker } from "../media/parts.js";

export type Part = { type: "text"; text: string } | MediaPart;

export interface ToolCall {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

/** What the model is told of a tool. */
export interface OfferedTool {
  name: string;
  description?: string | undefined;
  parameters: JsonSchema;
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  /** Text parts are joined with nothing between them. */
  content: string | Part[];
  /** An assistant's thinking. The chat template decides whether the model sees it again. */
  reasoning?: string;
  /** The calls that an assistant made. */
  toolCalls?: ToolCall[];
  /** The call that a tool message answers. Default: the first that has no result yet. */
  toolCallId?: string;
}

/** A string is one user message (or plain text, with `raw`). Token ids are used as they are. */
export type Prompt = string | readonly Message[] | Uint32Array;

export interface PromptOptions {
  /** Skip the chat template. In a raw prompt, a control token's spelling becomes that token. Default false. */
  raw?: boolean | undefined;
  /** Go on with a trailing assistant message instead of closing it. Default false. */
  continue?: boolean | undefined;
  /** Extra variables for the chat template, as JSON values. */
  templateArgs?: Record<string, unknown> | undefined;
}

export interface EncodeOptions extends PromptOptions {
  tools?: readonly OfferedTool[] | undefined;
  /** Default: whatever the template does. An effort switches reasoning on. */
  reasoning?: { enabled?: boolean | undefined; effort?: "low" | "medium" | "high" | undefined } | undefined;
}

export function textOf({ content }: Message): string {
  return typeof content === "string" ? content : content.map((part) => ("text" in part ? part.text : "")).join("");
}

const MAX_LENGTH = 2 ** 24;
const MAX_ITEMS = 10_000;
const MAX_ARGUMENT_VALUES = 100_000;
const MAX_ARGUMENT_DEPTH = 64;

const refusal = (message: string) => new InferenceError("INVALID_ARGUMENT", message);

function checkLength(length: number, name: string, unit: string): void {
  if (length > MAX_LENGTH)
    throw refusal(`${name} holds ${length} ${unit}, but the limit is ${MAX_LENGTH}. Shorten it.`);
}

const jsonObject: Check<Record<string, unknown>> = (args, name) => {
  let values = 0;
  let characters = 0;
  const copy = (value: unknown, path: string, depth: number): unknown => {
    if (++values > MAX_ARGUMENT_VALUES || depth > MAX_ARGUMENT_DEPTH) {
      const limits = `at most ${MAX_ARGUMENT_VALUES} values, nested at most ${MAX_ARGUMENT_DEPTH} deep`;
      throw refusal(`${name} is too large, or contains itself. It may hold ${limits}.`);
    }
    if (typeof value === "string") characters += value.length;
    if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      return value;
    if (Array.isArray(value)) return Array.from(value, (item, index) => copy(item, `${path}[${index}]`, depth + 1));
    if (!isRecord(value)) throw invalid(path, "a JSON value", value);
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    for (const [key] of entries) characters += key.length;
    return Object.fromEntries(entries.map(([key, item]) => [key, copy(item, `${path}.${key}`, depth + 1)]));
  };
  const copied = copy(record(args, name), name, 0) as Record<string, unknown>;
  checkLength(characters, name, "characters");
  return copied;
};

const templateArgs: Check<Record<string, unknown>> = (args, name) => {
  const copied = jsonObject(args, name);
  if ("messages" in copied) throw refusal(`${name} cannot set "messages". Pass them as the prompt.`);
  return copied;
};

export const promptRules = { raw: boolean, continue: boolean, templateArgs };

function checkKeys(value: Record<string, unknown>, known: string[], name: string): void {
  const stray = Object.keys(value).find((key) => value[key] !== undefined && !known.includes(key));
  if (stray !== undefined) throw refusal(`${name} has no field "${stray}". Its fields are: ${known.join(", ")}.`);
}

const partType = oneOf("text", "image", "audio", "video");

function partChecker(): Check<Part> {
  const mediaPart = mediaPartChecker();
  return (value, name) => {
    const fields = record(value, name);
    const type = partType(fields.type, `${name}.type`);
    if (type !== "text") return mediaPart(type, fields, name);
    checkKeys(fields, ["type", "text"], name);
    return { type, text: string(fields.text, `${name}.text`) };
  };
}

const role = oneOf("system", "user", "assistant", "tool");

const toolCall: Check<ToolCall> = (value, name) => {
  const fields = record(value, name);
  checkKeys(fields, ["id", "name", "arguments"], name);
  return {
    id: string(fields.id, `${name}.id`),
    name: nonEmptyString(fields.name, `${name}.name`),
    arguments: jsonObject(fields.arguments, `${name}.arguments`),
  };
};

function checkMessage(value: unknown, name: string, part: Check<Part>, call: Check<ToolCall>): Message {
  const fields = record(value, name);
  checkKeys(fields, ["role", "content", "reasoning", "toolCalls", "toolCallId"], name);
  const { content, reasoning, toolCalls, toolCallId } = fields;
  if (typeof content !== "string" && !Array.isArray(content)) {
    throw invalid(`${name}.content`, "a string or an array of parts", content);
  }
  const message: Message = {
    role: role(fields.role, `${name}.role`),
    content: typeof content === "string" ? content : listOf(part, MAX_ITEMS)(content, `${name}.content`),
    ...(reasoning !== undefined && { reasoning: string(reasoning, `${name}.reasoning`) }),
    ...(toolCalls !== undefined && { toolCalls: listOf(call, MAX_ITEMS)(toolCalls, `${name}.toolCalls`) }),
    ...(toolCallId !== undefined && { toolCallId: string(toolCallId, `${name}.toolCallId`) }),
  };
  if (message.toolCalls?.length && message.role !== "assistant") {
    throw invalid(`${name}.role`, '"assistant" in a message with toolCalls', message.role);
  }
  if (toolCallId !== undefined && message.role !== "tool") {
    throw invalid(`${name}.role`, '"tool" in a message with a toolCallId', message.role);
  }
  return message;
}

/** Validates and copies a list of messages, which may be empty. */
export function checkMessages(value: unknown, name: string): Message[] {
  let characters = 0;
  // Counted on the way, since one large object may stand in any number of calls.
  const countedCall: Check<ToolCall> = (item, path) => {
    const call = toolCall(item, path);
    characters += JSON.stringify(call).length;
    checkLength(characters, name, "characters or more");
    return call;
  };
  const part = partChecker();
  const messages = listOf((item, path) => checkMessage(item, path, part, countedCall), MAX_ITEMS)(value, name);
  for (const { content, reasoning = "", toolCallId = "" } of messages) {
    characters += reasoning.length + toolCallId.length;
    if (typeof content === "string") characters += content.length;
    else characters += content.reduce((sum, p) => sum + ("text" in p ? p.text.length : 0), 0);
  }
  checkLength(characters, name, "characters");
  return messages;
}

/** Validates and copies a prompt, and refuses options that do not go with it. */
export function checkPrompt(prompt: unknown, options: PromptOptions): Prompt {
  const checked = copyPrompt(prompt);
  const messages = Array.isArray(checked) ? (checked as Message[]) : undefined;
  if (options.raw && messages) {
    throw refusal("raw skips the chat template, so it cannot take messages. Pass a string, or leave raw out.");
  }
  if (options.templateArgs && (options.raw || isUint32Array(checked))) {
    throw refusal("Raw text and token ids skip the chat template, so templateArgs would do nothing. Leave it out.");
  }
  if (options.continue && messages?.at(-1)?.role !== "assistant") {
    throw refusal("continue needs messages that end with an assistant message. Add one, or leave continue out.");
  }
  if (options.continue && messages?.at(-1)?.toolCalls?.length) {
    throw refusal("A message with toolCalls cannot be continued. Add the calls' results, and leave continue out.");
  }
  return checked;
}

function copyPrompt(prompt: unknown): Prompt {
  if (typeof prompt === "string") {
    checkLength(prompt.length, "prompt", "characters");
    return prompt;
  }
  if (!isUint32Array(prompt) && (!Array.isArray(prompt) || typeof prompt[0] === "number")) {
    throw invalid("prompt", "a string, an array of messages or a Uint32Array of token ids", prompt);
  }
  if (prompt.length === 0) throw refusal("The prompt is empty. Pass at least one message or token id.");
  if (!isUint32Array(prompt)) return checkMessages(prompt, "prompt");
  checkLength(prompt.length, "prompt", "token ids");
  return new Uint32Array(prompt);
}
