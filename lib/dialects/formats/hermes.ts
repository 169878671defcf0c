import { type CallFormat, jsonHead } from "../call-format.js";

const head = (name: string) => `<tool_call>\n${jsonHead(name)}`;

export const hermes: CallFormat = {
  name: "hermes",
  recognises: (template) => template.includes("</tool_call>"),
  markers: ["<tool_call>", "</tool_call>"],
  triggers: ["<tool_call>"],
  first: (name) => [head(name)],
  next: (name) => `\n${head(name)}`,
  syntax: { kind: "json" },
  tail: "}\n</tool_call>",
  close: "",
};
