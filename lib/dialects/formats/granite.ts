import { type CallFormat, jsonHead } from "../call-format.js";

/** The template asks for the first, and Granite 3.1 often writes the second. */
const TRIGGERS = ["<|tool_call|>", "<tool_call>"];

export const granite: CallFormat = {
  name: "granite",
  recognises: (template) => template.includes("<|tool_call|>") && template.includes("<|start_of_role|>"),
  markers: TRIGGERS,
  triggers: TRIGGERS,
  first: (name) => TRIGGERS.map((trigger) => `${trigger}[${jsonHead(name)}`),
  next: (name) => `, ${jsonHead(name)}`,
  syntax: { kind: "json" },
  tail: "}",
  close: "]",
};
