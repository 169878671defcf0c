import type { CallFormat, Turn } from "../call-format.js";
import { hermes } from "./hermes.js";

/** For templates that have no tools. Its calls are spelled as Hermes', which more models have seen than any other. */
export const generic: CallFormat = { ...hermes, name: "generic", recognises: () => true };

/** Takes each tool as JSON. */
export function instructions(tools: readonly string[]): string {
  return [
    "You can call these tools:",
    ...tools,
    "",
    "If no tool helps, answer in plain words. To use a tool, reply with only this, and wait for its result:",
    `${hermes.first("TOOL_NAME")[0]}{"ARGUMENT_NAME": "VALUE"}${hermes.tail}`,
  ].join("\n");
}

/** Small models copy any tags around a result into their answer, and without the last line they repeat the call. */
export function results(list: readonly Turn[]): string {
  const lines = list.map(({ name = "The tool", content }) => `${name} returned: ${content}`);
  return `${lines.join("\n")}\n\nNow answer in plain words, unless you need another tool.`;
}
