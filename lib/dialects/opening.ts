import type { Dialect } from "./dialect.js";
import type { Opening } from "./shape.js";

export function pastReasoning({ calls }: Pick<Dialect, "calls">): Opening {
  return calls.envelope ? "header" : "answer";
}

/** Judges by how a rendered prompt ends. The template wrote that part, so markers in messages do not count. */
export function openingAfter({ reasoning, calls }: Omit<Dialect, "controls">, prompt: string): Opening {
  const end = prompt.trimEnd();
  if (calls.envelope && end.endsWith(calls.envelope.answer)) return "answer";
  if (!reasoning) return pastReasoning({ calls });
  if (end.endsWith(reasoning.open)) return "reasoning";
  // Harmony's `close` stands between any message and the reply.
  return !calls.envelope && end.endsWith(reasoning.close) ? "answer" : "undecided";
}

/** For a prompt that ends with `written`, the start of the assistant's message. */
export function openingWithin(dialect: Dialect, prompt: string, written: string): Opening {
  const { reasoning, controls } = dialect;
  const start = written.trim();
  if (!start) return openingAfter(dialect, prompt);
  if (!reasoning) return "answer";
  // In a message, a control token's spelling is only text.
  if (!reasoning.markers.some((marker) => controls.includes(marker))) {
    if (start.includes(reasoning.close)) return "answer";
    if (start.startsWith(reasoning.open)) return "reasoning";
  }
  const before = prompt.slice(0, Math.max(0, prompt.lastIndexOf(start)));
  return openingAfter(dialect, before) === "reasoning" ? "reasoning" : "answer";
}

/** For the last turn of a prompt that the caller wrote out, markers and all. */
export function openingOfRaw(dialect: Dialect, turn: string): Opening {
  const { reasoning, calls } = dialect;
  const last = (marker: string | undefined) => (marker ? turn.lastIndexOf(marker) : -1);
  const [open, close] = [last(reasoning?.open), last(reasoning?.close)];
  if (open > close) return "reasoning";
  if (!calls.envelope) return close < 0 ? openingAfter(dialect, turn) : "answer";
  return turn.endsWith("<|start|>assistant") ? openingAfter(dialect, turn) : "answer";
}
