import { isRecord } from "../checks.js";
import { InferenceError, type Message, type Part } from "../index.js";
import { unsupported } from "./common.js";
import { joinParts, partOf } from "./files.js";
import type {
  LanguageModelV4FilePart as FilePart,
  LanguageModelV4Message,
  LanguageModelV4ToolResultPart,
  SharedV4Warning,
} from "./spec.js";

type Content<Role> = (LanguageModelV4Message & { role: Role })["content"];

/** The types of part that the model takes, and where to say what is left out. */
interface Reader {
  inputs: readonly Part["type"][];
  warnings: SharedV4Warning[];
}

function userPart(part: Content<"user">[number], { inputs }: Reader): Part {
  const read = part.type === "text" ? { type: part.type, text: part.text } : partOf(part, inputs);
  if (read) return read;
  const { mediaType, data } = part as FilePart;
  const fault = data.type === "data" ? `this model reads only ${inputs.join(", ")}` : `only its ${data.type} is given`;
  const advice = data.type === "data" ? "Leave it out, or pass its text." : "Pass its bytes.";
  throw new InferenceError("UNSUPPORTED", `A user message has a file of type ${mediaType}, but ${fault}. ${advice}`);
}

/** Tools and other providers' models add these, so refusing one would end a conversation that the caller cannot mend. */
function leaveOut(part: { type: string; mediaType?: string }, place: string, { warnings }: Reader): void {
  const feature = `${part.mediaType ?? part.type} content in ${place}`;
  if (warnings.some((one) => one.type === "unsupported" && one.feature === feature)) return;
  warnings.push(unsupported(feature, "This model cannot read it there, so it was left out."));
}

function resultContent({ output }: LanguageModelV4ToolResultPart, reader: Reader): Message["content"] {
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
      return joinParts(
        output.value.flatMap((part) => {
          if (part.type === "text") return { type: part.type, text: part.text };
          const read = part.type === "file" ? partOf(part, reader.inputs) : undefined;
          if (!read) leaveOut(part, "a tool's result", reader);
          return read ?? [];
        }),
      );
  }
}

function toolMessage(part: LanguageModelV4ToolResultPart, reader: Reader): Message {
  return { role: "tool", toolCallId: part.toolCallId, content: resultContent(part, reader) };
}

/** A schema's transform may have left a Date in the input, and a call that failed to parse may have no object. */
function argumentsOf(input: unknown): Record<string, unknown> {
  const value = JSON.parse(JSON.stringify(input ?? {}));
  return isRecord(value) ? value : { input: value };
}

/** The result of a tool that another provider ran lies inside the assistant's message, and so splits it. */
function assistantMessages(parts: Content<"assistant">, reader: Reader): Message[] {
  const messages: Message[] = [];
  const current = () => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: "" });
    return messages.at(-1) as Message;
  };
  current();
  for (const part of parts) {
    if (part.type === "tool-result") {
      messages.push(toolMessage(part, reader));
      continue;
    }
    const message = current();
    if (part.type === "reasoning") {
      message.reasoning = (message.reasoning ?? "") + part.text;
    } else if (part.type === "tool-call") {
      message.toolCalls ??= [];
      message.toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: argumentsOf(part.input) });
    } else {
      const read = part.type === "file" ? partOf(part, []) : part;
      if (read?.type === "text") message.content += read.text;
      else leaveOut(part, "an assistant message", reader);
    }
  }
  return messages;
}

export function toMessages(prompt: LanguageModelV4Message[], reader: Reader): Message[] {
  return prompt.flatMap(({ role, content }): Message[] => {
    if (role === "system") return [{ role, content }];
    if (role === "user") return [{ role, content: joinParts(content.map((part) => userPart(part, reader))) }];
    if (role === "assistant") return assistantMessages(content, reader);
    return content.flatMap((part) => {
      if (part.type === "tool-result") return toolMessage(part, reader);
      leaveOut(part, "a tool message", reader);
      return [];
    });
  });
}
