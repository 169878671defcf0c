import type { Turn } from "../dialects/call-format.js";
import { callFormatOf } from "../dialects/dialect.js";
import { generic } from "../dialects/formats/generic.js";
import { type ReasoningMarkers, reasoningMarkersOf } from "../dialects/reasoning.js";

/** Renders with a generation prompt, unless `variables` say otherwise. Undefined if the template fails. */
export type Probe = (messages: Turn[], variables?: Record<string, unknown>) => string | undefined;

const MARK = "Qz7Probe";
const USER: Turn = { role: "user", content: "Hi" };
const SWITCHES = ["enable_thinking", "thinking"];
const EFFORTS = ["low", "medium", "high"];

function toolsNamed(name: string, description: string | undefined) {
  const parameters = { type: "object", properties: { a: { type: "string", description: "A." } }, required: ["a"] };
  return { tools: [{ type: "function", function: { name, ...(description && { description }), parameters } }] };
}

/** What a template does with tools, found by trying it. */
export function toolTraits(source: string, probe: Probe) {
  const recognised = callFormatOf(source);
  const native = recognised !== generic && !!probe([USER], toolsNamed(MARK, "F."))?.includes(MARK);
  const call = { id: "a1b2c3d4e", type: "function", function: { name: "f", arguments: { a: MARK } } } as const;
  const called = [USER, { role: "assistant", content: "", tool_calls: [call] }];
  return {
    format: native ? recognised : generic,
    native,
    readsCalls: native && (recognised.syntax.kind !== "json" || !!probe(called, toolsNamed("f", "F."))?.includes(MARK)),
    needsDescriptions: native && probe([USER], toolsNamed("f", undefined)) === undefined,
  };
}

export function showsSystem(probe: Probe): boolean {
  return !!probe([{ role: "system", content: MARK }, USER])?.includes(MARK);
}

export interface ReasoningTraits {
  markers: ReasoningMarkers;
  /** The variable that switches thinking on and off. */
  toggle: string | undefined;
  /** The values of `reasoning_effort` that it takes. */
  efforts: string[];
}

/** Undefined for a model that does not think. */
export function reasoningTraits(source: string, probe: Probe): ReasoningTraits | undefined {
  const usual = reasoningMarkersOf(source);
  if (!usual) return undefined;
  const toggle = SWITCHES.find(
    (name) => source.includes(name) && probe([USER], { [name]: true }) !== probe([USER], { [name]: false }),
  );
  const on = toggle ? { [toggle]: true } : {};
  const prompts = source.includes("reasoning_effort")
    ? EFFORTS.map((effort) => probe([USER], { ...on, reasoning_effort: effort }))
    : [];
  const efforts = new Set(prompts).size > 1 ? EFFORTS.filter((_, index) => prompts[index] !== undefined) : [];

  const prompt = probe([USER], on) ?? "";
  const reply = { role: "assistant", content: MARK, reasoning_content: "Hm.", thinking: "Hm." };
  const past = probe([USER, reply], { ...on, add_generation_prompt: false }) ?? "";
  const between = (text: string, from: string, to: string) => {
    const inner = text.includes(from) && text.includes(to) ? text.split(to)[0]?.split(from).at(-1) : undefined;
    return inner?.trim() === "" ? inner : undefined;
  };
  const lead = (prompt && between(past, prompt, usual.open)) || usual.lead;
  // A template that drops past reasoning may leave a bare `close`, which says nothing of what the model writes.
  const gap = past.includes("Hm.") ? between(past, usual.close, MARK) : undefined;
  return { markers: { ...usual, lead, gap: gap ?? usual.gap }, toggle, efforts };
}
