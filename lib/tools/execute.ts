import { randomInt } from "node:crypto";
import { messageOf } from "../errors.js";
import type { Message, ToolCall } from "../text/index.js";
import type { CheckedTool } from "./options.js";

export interface ToolResult {
  call: ToolCall;
  /** What `execute` returned, or what was thrown. */
  result: unknown;
  isError: boolean;
}

const ID_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/** Mistral's templates take only nine letters and digits. */
export function newCallId(): string {
  return Array.from({ length: 9 }, () => ID_CHARACTERS[randomInt(ID_CHARACTERS.length)]).join("");
}

export function canExecute(calls: readonly ToolCall[], tools: readonly CheckedTool[]): boolean {
  return calls.every((call) => tools.find(({ name }) => name === call.name)?.execute);
}

async function attempt(tool: CheckedTool, call: ToolCall, signal: AbortSignal) {
  try {
    const copy = structuredClone(call);
    const args = await tool.validate(copy.arguments);
    signal.throwIfAborted();
    const result = await tool.execute?.(args, { signal, call: copy });
    return {
      result,
      isError: false,
      content: typeof result === "string" ? result : (JSON.stringify(result) ?? "null"),
    };
  } catch (error) {
    return { result: error, isError: true, content: `Error: ${messageOf(error)}` };
  }
}

/** Runs all the calls at once. Each is reported as it ends, and the messages are in the order of the calls. */
export function executeCalls(
  calls: readonly ToolCall[],
  tools: readonly CheckedTool[],
  signal: AbortSignal,
  report: (result: ToolResult) => void,
): Promise<Message[]> {
  const run = async (call: ToolCall): Promise<Message> => {
    const tool = tools.find(({ name }) => name === call.name) as CheckedTool;
    const { content, ...outcome } = await attempt(tool, call, signal);
    signal.throwIfAborted();
    report({ call: structuredClone(call), ...outcome });
    return { role: "tool", content, toolCallId: call.id };
  };
  return Promise.all(calls.map(run));
}
