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
  adapt(turns, template) {
    // Before 3.3, results have the role "tool_response", and the template of 3.0 leaves out any other.
    const renames = template.includes("tool_response") || !template.includes("available_tools");
    return turns.map((turn) => (renames && turn.role === "tool" ? { ...turn, role: "tool_response" } : turn));
  },
};
