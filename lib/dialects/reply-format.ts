import type { Format } from "../grammar/format.js";
import { argumentsFormat } from "../grammar/index.js";
import type { CallFormat } from "./call-format.js";
import type { Dialect } from "./dialect.js";
import type { ReasoningMarkers } from "./reasoning.js";
import { callableTools, mustCall, type ReplyShape, reservedMarkers, triggersOf } from "./shape.js";

type Part = Format | string | undefined;
/** The grammar of a turn's calls, from just after `opened`. */
type Calls = (opened: string) => Format;

function combine(type: "sequence" | "or", parts: Part[]): Format {
  const elements = parts.flatMap((part): Format[] => {
    if (!part) return [];
    return [typeof part === "string" ? { type: "const_string", value: part } : part];
  });
  return elements.length === 1 ? (elements[0] as Format) : { type, elements };
}

const sequence = (...parts: Part[]) => combine("sequence", parts);
const either = (...parts: Part[]) => combine("or", parts);
const optional = (content: Format): Format => ({ type: "optional", content });

async function callsOf(format: CallFormat, shape: ReplyShape, signal?: AbortSignal): Promise<Calls | undefined> {
  const tools: { name: string; rest: Format }[] = [];
  for (const { name, parameters } of callableTools(shape)) {
    tools.push({
      name,
      rest: sequence(await argumentsFormat(parameters, format.syntax, `tools.${name}.parameters`, signal), format.tail),
    });
  }
  if (tools.length === 0) return undefined;
  const { next } = format;
  let more: Part;
  if (next && shape.parallel && typeof shape.toolChoice === "string") {
    // Models differ in whether a newline stands between calls, and after the last. One that may not end there calls again.
    const newline = next("").startsWith("\n") ? optional(sequence("\n")) : undefined;
    const another = either(...tools.map(({ name, rest }) => sequence(next(name).trimStart(), rest)));
    more = sequence({ type: "star", content: sequence(newline, another) }, newline);
  }
  return (opened) => {
    const firsts = tools.map(({ name, rest }) => {
      const heads = format.first(name).filter((head) => head.startsWith(opened));
      if (heads.includes(opened)) return rest;
      return heads.length > 0 ? sequence(either(...heads.map((head) => head.slice(opened.length))), rest) : undefined;
    });
    return sequence(either(...firsts), more, format.close);
  };
}

/** What follows the reasoning. */
function bodyOf(dialect: Dialect, shape: ReplyShape, calls: Calls | undefined): Format {
  const { envelope } = dialect.calls;
  const reserved = reservedMarkers(dialect, shape);
  if (envelope) {
    const text: Format = { type: "any_text", excludes: reserved };
    const begun = shape.opening === "answer";
    if (calls && mustCall(shape)) return sequence(begun ? envelope.end : "", calls(""));
    if (begun) return shape.answer ?? text;
    const remarked = calls && !shape.answer ? sequence(envelope.remark, text, envelope.end, calls("")) : undefined;
    return either(sequence(envelope.answer, shape.answer ?? text), calls?.(""), remarked);
  }
  if (calls && mustCall(shape)) return calls("");
  if (shape.answer) return either(shape.answer, calls?.(""));
  const triggers = triggersOf(dialect, shape.tools);
  if (!calls) return { type: "any_text", excludes: [...new Set([...reserved, ...triggers])] };
  return {
    type: "dispatch",
    rules: triggers.map((trigger) => [trigger, calls(trigger)]),
    loop: false,
    excludes: reserved.filter((marker) => !triggers.includes(marker)),
  };
}

function withReasoning(markers: ReasoningMarkers, shape: ReplyShape, excludes: string[], body: Format): Format {
  const { lead, open, close, gap } = markers;
  const budget = shape.reasoningBudget;
  const thought: Part =
    budget === 0 ? undefined : { type: "any_text", excludes, ...(budget !== undefined && { max_tokens: budget }) };
  // Free text brings its own gap.
  const rest = sequence(thought, close + (shape.answer || mustCall(shape) ? gap : ""));
  if (shape.opening === "reasoning") return sequence(rest, body);
  const whole = sequence(either(...new Set([open, lead + open])), rest);
  return sequence(optional(whole), body);
}

/** The grammar of a whole reply, or undefined if nothing needs one. */
export async function replyFormat(
  dialect: Dialect,
  shape: ReplyShape,
  signal?: AbortSignal,
): Promise<Format | undefined> {
  const reasoning = shape.opening === "reasoning" || shape.opening === "undecided" ? dialect.reasoning : undefined;
  const budgeted = reasoning && shape.reasoningBudget !== undefined;
  // Left alone, a model varies its headers more than a parser can follow.
  const headed = dialect.calls.envelope && shape.opening !== "answer";
  if (shape.tools.length === 0 && !shape.answer && !budgeted && !headed) return undefined;
  const body = bodyOf(dialect, shape, await callsOf(dialect.calls, shape, signal));
  return reasoning ? withReasoning(reasoning, shape, reservedMarkers(dialect, shape), body) : body;
}
