import type { CallFormat, Turn } from "../dialects/call-format.js";
import { instructions, results } from "../dialects/formats/generic.js";
import { toJson } from "./jinja.js";

/** Gives each result the id and the name of its call. One without an id answers the first call that has no result. */
export function linkResults(turns: Turn[]): Turn[] {
  let waiting = new Map<string, string>();
  return turns.map((turn) => {
    if (turn.tool_calls) waiting = new Map(turn.tool_calls.map((call) => [call.id, call.function.name]));
    if (turn.role !== "tool") return turn;
    const [id] = turn.tool_call_id === undefined ? waiting.keys() : [turn.tool_call_id];
    if (id === undefined || !waiting.has(id)) return turn;
    const linked = { ...turn, tool_call_id: id, name: waiting.get(id) as string };
    waiting.delete(id);
    return linked;
  });
}

/** For formats with one call a turn: each call, and then its result. */
export function oneCallEach(turns: Turn[]): Turn[] {
  const split: Turn[] = [];
  for (let at = 0; at < turns.length; ) {
    const turn = turns[at++] as Turn;
    const [first, ...others] = turn.tool_calls ?? [];
    if (!first || others.length === 0) {
      split.push(turn);
      continue;
    }
    const rounds = [first, ...others].map((call): Turn[] => [
      { ...(call === first ? turn : { role: "assistant", content: "" }), tool_calls: [call] },
    ]);
    const byId = new Map([first, ...others].map(({ id }, index) => [id, rounds[index]]));
    for (; turns[at]?.role === "tool"; at++) {
      const answer = turns[at] as Turn;
      (byId.get(answer.tool_call_id ?? "") ?? rounds.at(-1))?.push(answer);
    }
    split.push(...rounds.flat());
  }
  return split;
}

/** For templates that do not read `tool_calls`, all of whose formats have JSON arguments. */
export function callsAsContent(turns: Turn[], format: CallFormat): Turn[] {
  return turns.map(({ tool_calls, ...turn }) => {
    if (!tool_calls) return turn;
    const calls = tool_calls.map(({ function: call }, index) => {
      const head = index === 0 ? format.first(call.name)[0] : format.next?.(call.name);
      return head + toJson(call.arguments) + format.tail;
    });
    return { ...turn, content: [turn.content, calls.join("") + format.close].filter(Boolean).join("\n") };
  });
}

/** Neighbours are joined, since many templates want the user and the assistant to take turns. */
export function resultsAsUser(turns: Turn[]): Turn[] {
  const joined: Turn[] = [];
  for (let at = 0; at < turns.length; ) {
    const start = at;
    while (turns[at]?.role === "tool") at++;
    const parts = at > start ? [results(turns.slice(start, at))] : [];
    if (at > start && turns[at]?.role === "user") parts.push((turns[at++] as Turn).content);
    joined.push(parts.length > 0 ? { role: "user", content: parts.join("\n\n") } : (turns[at++] as Turn));
  }
  return joined;
}

/** Describes the tools after the system message, or before the first user's. */
export function withInstructions(turns: Turn[], tools: readonly unknown[], role: "system" | "user"): Turn[] {
  const text = instructions(tools.map(toJson));
  const at = role === "system" ? 0 : turns.findIndex((turn) => turn.role === role);
  const host = turns[at];
  if (host?.role !== role) return [{ role, content: text }, ...turns];
  const content = role === "system" ? `${host.content}\n\n${text}` : `${text}\n\n${host.content}`;
  return turns.with(at, { ...host, content });
}
