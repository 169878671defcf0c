import type { Format } from "../grammar/format.js";
import type { OfferedTool } from "../text/prompt.js";
import type { Dialect } from "./dialect.js";

/**
 * Where the prompt leaves a reply: inside reasoning, where reasoning may still open ("undecided"), past reasoning but
 * before the header that Harmony gives an answer, or in the answer.
 */
export type Opening = "reasoning" | "undecided" | "header" | "answer";

/** What a reply may consist of. */
export interface ReplyShape {
  opening: Opening;
  tools: readonly OfferedTool[];
  toolChoice: "auto" | "none" | "required" | { name: string };
  parallel: boolean;
  answer: Format | undefined;
  /** In tokens. */
  reasoningBudget: number | undefined;
}

export function callableTools({ tools, toolChoice }: ReplyShape): readonly OfferedTool[] {
  if (typeof toolChoice === "object") return tools.filter(({ name }) => name === toolChoice.name);
  return toolChoice === "none" ? [] : tools;
}

export function mustCall(shape: ReplyShape): boolean {
  return shape.toolChoice !== "auto" && callableTools(shape).length > 0;
}

/** What opens a call to any of these tools. */
export function triggersOf({ calls }: Dialect, tools: readonly OfferedTool[]): string[] {
  const heads = tools.flatMap(({ name }) => calls.first(name));
  return [...new Set(heads.map((head) => calls.triggers.find((trigger) => head.startsWith(trigger)) ?? head))];
}

/** The markers that free text never holds. One that is only the start of a tag may also begin an ordinary word. */
export function reservedMarkers({ calls, reasoning, controls }: Dialect, { tools }: ReplyShape): string[] {
  const markers = [...(reasoning?.markers ?? []), ...(tools.length > 0 ? calls.markers : []), ...controls];
  return [...new Set(markers)].filter((marker) => /[>\]]$/.test(marker));
}
