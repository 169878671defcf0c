import type { CallFormat, Turn } from "../call-format.js";

const QUOTE = '<|"|>';
const head = (name: string) => `<|tool_call>call:${name}`;

/** The templates put a message's content after its calls' results, and then end the turn that has yet to answer. */
function contentFirst(turn: Turn): Turn[] {
  if (!turn.tool_calls || !turn.content) return [turn];
  return [
    { role: "assistant", content: turn.content },
    { ...turn, content: "" },
  ];
}

/** The first templates know no tool role, and take results as a field of the message that made the calls. */
function resultsInside(turns: Turn[]): Turn[] {
  const adapted: Turn[] = [];
  for (const turn of turns) {
    const responses = adapted.at(-1)?.tool_responses;
    if (turn.role === "tool" && responses) responses.push({ name: turn.name, response: turn.content });
    else adapted.push(turn.tool_calls ? { ...turn, tool_responses: [] } : turn);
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
  adapt(turns, template) {
    const split = turns.flatMap(contentFirst);
    return template.includes("tool_call_id") ? split : resultsInside(split);
  },
};
