import type { ArgumentSyntax } from "../grammar/format.js";

/** A message as transformers hands it to a template. */
export interface Turn {
  role: string;
  content: string;
  thinking?: string;
  reasoning_content?: string;
  tool_calls?: { id: string; type: "function"; function: { name: string; arguments: unknown } }[];
  tool_call_id?: string;
  name?: string;
  tool_responses?: { name: string | undefined; response: string }[];
}

/** How a family writes tool calls: `first`, arguments, `tail`, then any number of `next`, arguments, `tail`; then `close`. */
export interface CallFormat {
  name: string;
  recognises(template: string): boolean;
  /** What may be a single token, and so a control token. */
  markers: readonly string[];
  /** Text that commits the model to a call. Each of `first` begins with one, or else is one itself. */
  triggers: readonly string[];
  /** The ways to write everything before the first call's arguments. The template's own comes first. */
  first(name: string): readonly string[];
  /** Absent if a turn holds only one call. */
  next?(name: string): string;
  syntax: ArgumentSyntax;
  /** Takes off what a tagged value may be wrapped in. */
  unwrap?(value: string): string;
  tail: string;
  close: string;
  /** Where even text has a header: those of the answer and of a remark before a call, and what ends the remark. */
  envelope?: { answer: string; remark: string; end: string };
  /** Rewrites a history that has calls, for templates that depart from transformers' conventions. */
  adapt?(turns: Turn[], template: string): Turn[];
}

/** The start of a call that is one JSON object. */
export const jsonHead = (name: string, key = "arguments") => `{"name": ${JSON.stringify(name)}, "${key}": `;
