import type { Message } from "../text/index.js";

/** A history with a reply's messages. If the reply `continues`, its first message goes on from the history's last. */
export function appended(history: readonly Message[], added: readonly Message[], continues = false): Message[] {
  const [open, first] = [history.at(-1), added[0]];
  if (!continues || !open || !first) return [...history, ...added];
  const text = first.content as string;
  const reasoning = (open.reasoning ?? "") + (first.reasoning ?? "");
  const whole: Message = {
    ...open,
    ...first,
    content: typeof open.content === "string" ? open.content + text : [...open.content, { type: "text", text }],
    ...(reasoning && { reasoning }),
  };
  return [...history.slice(0, -1), whole, ...added.slice(1)];
}
