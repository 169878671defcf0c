import { isUint32Array } from "node:util/types";
import { boolean, type Check, invalid, isRecord, listOf, oneOf, record, string } from "../checks.js";
import { InferenceError } from "../errors.js";

export type Part = { type: "text"; text: string };

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  /** Parts are joined with nothing between them. */
  content: string | Part[];
  /** An assistant's thinking. The chat template decides whether the model sees it again. */
  reasoning?: string;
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

const MAX_LENGTH = 2 ** 24;
const MAX_ITEMS = 10_000;
const MAX_ARGUMENT_VALUES = 100_000;
const MAX_ARGUMENT_DEPTH = 64;

const refusal = (message: string) => new InferenceError("INVALID_ARGUMENT", message);

function checkLength(length: number, name: string, unit: string): void {
  if (length > MAX_LENGTH)
    throw refusal(`${name} holds ${length} ${unit}, but the limit is ${MAX_LENGTH}. Shorten it.`);
}

const templateArgs: Check<Record<string, unknown>> = (args, name) => {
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
  if ("messages" in copied) throw refusal(`${name} cannot set "messages". Pass them as the prompt.`);
  return copied;
};

export const promptRules = { raw: boolean, continue: boolean, templateArgs };

function checkKeys(value: Record<string, unknown>, known: string[], name: string): void {
  const stray = Object.keys(value).find((key) => value[key] !== undefined && !known.includes(key));
  if (stray !== undefined) throw refusal(`${name} has no field "${stray}". Its fields are: ${known.join(", ")}.`);
}

const part: Check<Part> = (value, name) => {
  const fields = record(value, name);
  const { type } = fields;
  if (type === "image" || type === "audio" || type === "video") {
    throw new InferenceError("UNSUPPORTED", `${name} is of type "${type}", but only text is supported. Leave it out.`);
  }
  if (type !== "text") throw invalid(`${name}.type`, '"text"', type);
  checkKeys(fields, ["type", "text"], name);
  return { type, text: string(fields.text, `${name}.text`) };
};

const role = oneOf("system", "user", "assistant", "tool");

const message: Check<Message> = (value, name) => {
  const fields = record(value, name);
  for (const key of ["toolCalls", "toolCallId"]) {
    if (fields[key] === undefined) continue;
    throw new InferenceError("UNSUPPORTED", `${name} has ${key}, but tool calls are not supported. Leave it out.`);
  }
  checkKeys(fields, ["role", "content", "reasoning"], name);
  const { content, reasoning } = fields;
  if (typeof content !== "string" && !Array.isArray(content)) {
    throw invalid(`${name}.content`, "a string or an array of parts", content);
  }
  return {
    role: role(fields.role, `${name}.role`),
    content: typeof content === "string" ? content : listOf(part, MAX_ITEMS)(content, `${name}.content`),
    ...(reasoning !== undefined && { reasoning: string(reasoning, `${name}.reasoning`) }),
  };
};

/** Validates and copies a list of messages, which may be empty. */
export function checkMessages(value: unknown, name: string): Message[] {
  const messages = listOf(message, MAX_ITEMS)(value, name);
  let characters = 0;
  for (const { content, reasoning = "" } of messages) {
    characters += reasoning.length;
    characters += typeof content === "string" ? content.length : content.reduce((sum, p) => sum + p.text.length, 0);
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
