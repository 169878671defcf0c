import { createHash } from "node:crypto";
import { type CallFormat, jsonHead, type Turn } from "../call-format.js";

const CALLS = "[TOOL_CALLS]";

/** These templates refuse an id that is not nine letters and digits. */
const shortId = (id: string) =>
  /^[a-z\d]{9}$/i.test(id) ? id : createHash("sha256").update(id).digest("hex").slice(0, 9);

const withShortIds = (turns: Turn[]) =>
  turns.map((turn) => ({
    ...turn,
    ...(turn.tool_calls && { tool_calls: turn.tool_calls.map((call) => ({ ...call, id: shortId(call.id) })) }),
    ...(turn.tool_call_id !== undefined && { tool_call_id: shortId(turn.tool_call_id) }),
  }));

/** The older templates show the system message in the last message, and only if that is a user's. */
function keepingSystem(turns: Turn[], template: string): Turn[] {
  const [system, ...rest] = turns;
  const at = rest.findLastIndex(({ role }) => role === "user");
  const user = rest[at];
  const lost = system?.role === "system" && at < rest.length - 1 && template.includes("loop.last and system_message");
  return lost && user ? rest.with(at, { ...user, content: `${system.content}\n\n${user.content}` }) : turns;
}

export const mistral: CallFormat = {
  name: "mistral",
  recognises: (template) => template.includes(CALLS) && template.includes("[ARGS]"),
  markers: [CALLS, "[ARGS]"],
  triggers: [CALLS],
  first: (name) => [`${CALLS}${name}[ARGS]`],
  next: (name) => `${CALLS}${name}[ARGS]`,
  syntax: { kind: "json" },
  tail: "",
  close: "",
  adapt: withShortIds,
};

/** Up to Mistral Small 3.1. SentencePiece models put a space before the list. */
export const mistralList: CallFormat = {
  name: "mistral-list",
  recognises: (template) => template.includes(CALLS),
  markers: [CALLS],
  triggers: [CALLS],
  first: (name) => [`${CALLS}[${jsonHead(name)}`, `${CALLS} [${jsonHead(name)}`],
  next: (name) => `, ${jsonHead(name)}`,
  syntax: { kind: "json" },
  tail: "}",
  close: "]",
  adapt: (turns, template) => withShortIds(keepingSystem(turns, template)),
};
