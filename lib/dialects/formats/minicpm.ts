import type { CallFormat } from "../call-format.js";

const TRIGGER = '<function name="';
const head = (name: string) => `${TRIGGER}${name}">`;

export const minicpm: CallFormat = {
  name: "minicpm",
  recognises: (template) => template.includes("<function name=") && template.includes("<param name="),
  markers: ["<function", "</function>", "<param", "</param>"],
  triggers: [TRIGGER],
  first: (name) => [head(name)],
  next: (name) => `\n${head(name)}`,
  syntax: { kind: "tagged", before: (name) => `<param name="${name}">`, after: "</param>" },
  unwrap: (value) => /^<!\[CDATA\[(.*)\]\]>$/s.exec(value)?.[1] ?? value,
  tail: "</function>",
  close: "",
};
