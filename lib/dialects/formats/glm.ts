import type { CallFormat } from "../call-format.js";

function spelling(name: string, space: string, sign: RegExp): CallFormat {
  const head = (tool: string) => `<tool_call>${tool}${space}`;
  return {
    name,
    recognises: (template) => sign.test(template),
    markers: ["<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
    triggers: ["<tool_call>"],
    first: (tool) => [head(tool)],
    next: (tool) => space + head(tool),
    syntax: {
      kind: "tagged",
      before: (key) => `<arg_key>${key}</arg_key>${space}<arg_value>`,
      after: `</arg_value>${space}`,
    },
    tail: "</tool_call>",
    close: "",
  };
}

/** GLM 4.5 and 4.6 put each tag on a line of its own. */
export const glmLines = spelling("glm-lines", "\n", /<\/arg_key>(\r?\n|\\n)<arg_value>/);
export const glm = spelling("glm", "", /<arg_key>/);
