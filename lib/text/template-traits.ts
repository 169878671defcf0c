import type { Turn } from "../dialects/call-format.js";
import { callFormatOf } from "../dialects/dialect.js";
import { generic } from "../dialects/formats/generic.js";
import { type ReasoningMarkers, reasoningMarkersOf } from "../dialects/reasoning.js";

/** Renders with a generation prompt, unless `variables` say otherwise. Undefined if the template fails. */
export type Probe = (messages: Turn[], variables?: Record<string, unknown>) => string | undefined;

/** A variable that switches thinking on and off. */
type Toggle = { name: string; on: unknown; off: unknown };

const MARK = "Qz7Probe";
const USER: Turn = { role: "user", content: "Hi" };
const TOGGLES: Toggle[] = [
  { name: "enable_thinking", on: true, off: false },
  { name: "thinking", on: true, off: false },
  { name: "reasoning_effort", on: "high", off: "none" },
];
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

/** Whether the space that a reply starts with is the template's, as after SmolVLM's "Assistant:". */
export function spacesReplies(probe: Probe): boolean {
  const past = probe([USER, { role: "assistant", content: MARK }], { add_generation_prompt: false });
  return !!past?.startsWith(`${probe([USER])} ${MARK}`);
}

/** The roles whose text a template shows only from a list of parts. `render` may throw. */
export function rolesWantingParts(render: (messages: unknown[]) => string): Set<string> {
  const roles = new Set<string>();
  const turn = (role: string, text: string, asParts = roles.has(role)) => ({
    role,
    content: asParts ? [{ type: "text", text }] : text,
  });
  const shows = (role: string, asParts: boolean) => {
    const [tried, user] = [turn(role, MARK, asParts), turn("user", "Hi")];
    try {
      return render(role === "user" ? [tried] : role === "system" ? [tried, user] : [user, tried, user]).includes(MARK);
    } catch {
      return false;
    }
  };
  // The user comes first, since the other roles are tried beside one.
  for (const role of ["user", "system", "assistant", "tool"]) {
    if (!shows(role, false) && shows(role, true)) roles.add(role);
  }
  return roles;
}

export interface ReasoningTraits {
  markers: ReasoningMarkers;
  toggle: Toggle | undefined;
  /** The values of `reasoning_effort` that it takes. */
  efforts: string[];
}

/** Undefined for a model that does not think. */
export function reasoningTraits(source: string, probe: Probe): ReasoningTraits | undefined {
  const usual = reasoningMarkersOf(source);
  if (!usual) return undefined;
  const toggle = TOGGLES.find(({ name, on, off }) => {
    // Some templates print whatever effort they are given.
    if (!source.includes(name) || (off && !new RegExp(`['"]${off}['"]`).test(source))) return false;
    const [thinking, silent] = [on, off].map((value) => probe([USER], { [name]: value }));
    return thinking !== undefined && silent !== undefined && thinking !== silent;
  });
  const on = toggle ? { [toggle.name]: toggle.on } : {};
  const withEffort = (effort: string) => probe([USER], { ...on, reasoning_effort: effort });
  // An effort counts unless it is treated as nonsense is, which a template may do with its default too.
  const efforts = (source.includes("reasoning_effort") ? EFFORTS : []).filter((effort) => {
    const text = withEffort(effort);
    return text !== undefined && (text !== withEffort(MARK) || new RegExp(`\\b${effort}\\b`, "i").test(text));
  });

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
