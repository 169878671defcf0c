import type { CallFormat } from "../call-format.js";

const head = (name: string) => `<tool_call>\n<function=${name}>\n`;

export const qwenXml: CallFormat = {
  name: "qwen-xml",
  recognises: (template) => ["<tool_call>", "<function=", "<parameter="].every((text) => template.includes(text)),
  markers: ["<tool_call>", "</tool_call>"],
  triggers: ["<tool_call>"],
  first: (name) => [head(name)],
  next: (name) => `\n${head(name)}`,
  syntax: { kind: "tagged", before: (name) => `<parameter=${name}>\n`, after: "\n</parameter>\n" },
  tail: "</function>\n</tool_call>",
  close: "",
};
