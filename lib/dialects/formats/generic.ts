import type { CallFormat } from "../call-format.js";
import { hermes } from "./hermes.js";

/** For templates that have no tools. Its calls are spelled as Hermes', which more models have seen than any other. */
export const generic: CallFormat = { ...hermes, name: "generic", recognises: () => true };

/** Takes each tool as JSON. */
export function instructions(tools: readonly string[]): string {
  return [
    "You can call these tools:",
    ...tools,
    "",
    "To call one, write:",
    `${hermes.first("TOOL_NAME")[0]}{"ARGUMENT_NAME": "VALUE"}${hermes.tail}`,
    "Its result comes back between <tool_response> and </tool_response>. If you need no tool, just answer.",
  ].join("\n");
}

export const result = (content: string) => `<tool_response>\n${content}\n</tool_response>`;
