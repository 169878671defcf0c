import { isRecord } from "../checks.js";
import { InferenceError, type Message } from "../index.js";
import { bytesOf, unsupported } from "./common.js";
import type {
  LanguageModelV4FilePart as FilePart,
  LanguageModelV4Message,
  LanguageModelV4ToolResultPart,
  SharedV4Warning,
} from "./spec.js";

type Content<Role> = (LanguageModelV4Message & { role: Role })["content"];

/** Undefined unless the file is text, and at hand. */
function textOf({ data, mediaType }: FilePart): string | undefined {
  if (data.type === "text") return data.text;
  const isText = /^(text|application\/json)\b/i.test(mediaType);
  return isText && data.type === "data" ? new TextDecoder().decode(bytesOf(data.data)) : undefined;
}

function userText(part: Content<"user">[number]): string {
  if (part.type === "text") return part.text;
  const text = textOf(part);
  if (text !== undefined) return text;
  const fault = `A user message has a file of type ${part.mediaType}, but this model reads only text.`;
  throw new InferenceError("UNSUPPORTED", `${fault} Leave it out, or pass its text.`);
}

/** Tools and other providers' models add these, so refusing one would end a conversation that the caller cannot mend. */
function leaveOut(part: { type: string; mediaType?: string }, place: string, warnings: SharedV4Warning[]): void {
  const feature = `${part.mediaType ?? part.type} content in ${place}`;
  if (warnings.some((one) => one.type === "unsupported" && one.feature === feature)) return;
  warnings.push(unsupported(feature, "This model reads only text, so it was left out."));
}

function resultText({ output }: LanguageModelV4ToolResultPart, warnings: SharedV4Warning[]): string {
  switch (output.type) {
    case "text":
      return output.value;
    case "json":
      return JSON.stringify(output.value);
    case "error-text":
      return `Error: ${output.value.replace(/^Error: /, "")}`;
    case "error-json":
      return `Error: ${JSON.stringify(output.value)}`;
    case "execution-denied":
      return `The user did not allow this call${output.reason ? `: ${output.reason}` : "."}`;
    case "content":
      return output.value
        .flatMap((part) => {
          const text = part.type === "text" ? part.text : part.type === "file" ? textOf(part) : undefined;
          if (text === undefined) leaveOut(part, "a tool's result", warnings);
          return text ?? [];
        })
        .join("\n");
  }
}

function toolMessage(part: LanguageModelV4ToolResultPart, warnings: SharedV4Warning[]): Message {
  return { role: "tool", toolCallId: part.toolCallId, content: resultText(part, warnings) };
}

/** A schema's transform may have left a Date in the input, and a call that failed to parse may have no object. */
function argumentsOf(input: unknown): Record<string, unknown> {
  const value = JSON.parse(JSON.stringify(input ?? {}));
  return isRecord(value) ? value : { input: value };
}

/** The result of a tool that another provider ran lies inside the assistant's message, and so splits it. */
function assistantMessages(parts: Content<"assistant">, warnings: SharedV4Warning[]): Message[] {
  const messages: Message[] = [];
  const current = () => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: "" });
    return messages.at(-1) as Message;
  };
  current();
  for (const part of parts) {
    if (part.type === "tool-result") {
      messages.push(toolMessage(part, warnings));
      continue;
    }
    const message = current();
    if (part.type === "reasoning") {
      message.reasoning = (message.reasoning ?? "") + part.text;
    } else if (part.type === "tool-call") {
      message.toolCalls ??= [];
      message.toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: argumentsOf(part.input) });
    } else {
      const text = part.type === "text" ? part.text : part.type === "file" ? textOf(part) : undefined;
      if (text === undefined) leaveOut(part, "an assistant message", warnings);
      else message.content += text;
    }
  }
  return messages;
}

export function toMessages(prompt: LanguageModelV4Message[], warnings: SharedV4Warning[]): Message[] {
  return prompt.flatMap(({ role, content }): Message[] => {
    if (role === "system") return [{ role, content }];
    if (role === "user") return [{ role, content: content.map(userText).join("\n") }];
    if (role === "assistant") return assistantMessages(content, warnings);
    return content.flatMap((part) => {
      if (part.type === "tool-result") return toolMessage(part, warnings);
      leaveOut(part, "a tool message", warnings);
      return [];
    });
  });
}
