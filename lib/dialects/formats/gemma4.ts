import type { CallFormat, Turn } from "../call-format.js";

const QUOTE = '<|"|>';
const head = (name: string) => `<|tool_call>call:${name}`;

/** The first templates know no tool role, and take results as a field of the message that made the calls. */
function adapt(turns: Turn[], template: string): Turn[] {
  if (template.includes("tool_call_id")) return turns;
  const adapted: Turn[] = [];
  for (const turn of turns) {
    const responses = adapted.at(-1)?.tool_responses;
    if (turn.role === "tool" && responses) responses.push({ name: turn.name, response: turn.content });
    // Content would follow the results and end the turn, in which the model has yet to answer.
    else adapted.push(turn.tool_calls ? { ...turn, content: "", tool_responses: [] } : turn);
  }
  return adapted;
}

export const gemma4: CallFormat = {
  name: "gemma4",
  recognises: (template) => template.includes("<|tool_call>"),
  markers: ["<|tool_call>", "<tool_call|>", QUOTE],
  triggers: ["<|tool_call>"],
  first: (name) => [head(name)],
  next: head,
  syntax: { kind: "quoted", quote: QUOTE },
  tail: "<tool_call|>",
  close: "",
  adapt,
};
