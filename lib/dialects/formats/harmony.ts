import type { CallFormat, Turn } from "../call-format.js";

/** The template refuses a call that has both reasoning and content, and shows either one as reasoning. */
function adapt(turns: Turn[]): Turn[] {
  return turns.map((turn) =>
    turn.tool_calls && turn.thinking && turn.content
      ? { ...turn, thinking: `${turn.thinking}\n\n${turn.content}`, content: "" }
      : turn,
  );
}

/** A call ends with <|call|>, which is a stop token. */
export const harmony: CallFormat = {
  name: "harmony",
  recognises: (template) => template.includes("<|channel|>commentary"),
  markers: ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"],
  triggers: [" to=functions.", "<|channel|>commentary to=functions."],
  first: (name) => [
    ` to=functions.${name}<|channel|>commentary json<|message|>`,
    ` to=functions.${name}<|channel|>commentary <|constrain|>json<|message|>`,
    `<|channel|>commentary to=functions.${name} <|constrain|>json<|message|>`,
    `<|channel|>commentary to=functions.${name}<|constrain|>json<|message|>`,
  ],
  syntax: { kind: "json" },
  tail: "",
  close: "",
  envelope: {
    answer: "<|channel|>final<|message|>",
    remark: "<|channel|>commentary<|message|>",
    end: "<|end|><|start|>assistant",
  },
  adapt,
};
