// How an embedder lays out a query, a document, or a text that has no role.

import { join } from "node:path";
import type { Encoder } from "./encoder.js";
import { type Frame, sizeOf } from "./frame.js";
import { broken, countIn, type Layout } from "./layout.js";

export interface Role {
  frame: Frame;
  /** Goes before the text, and is tokenized with it. */
  prompt: string;
  /** How many tokens a mean leaves out. */
  skipped: number;
  maxTokens: number;
}

export type Roles = Record<"query" | "document" | "none", Role>;

export async function readRoles(
  layout: Layout,
  skipsPrompt: boolean,
  { tokenizer, native }: Encoder,
  signal: AbortSignal,
): Promise<Roles> {
  const { folder, prompts, transformer, settings } = layout;
  const { single } = tokenizer.frames;
  const roleOf = async (name: string, markup = ""): Promise<Role> => {
    const { ids, rest: prompt } = await tokenizer.encodeOpening(markup, signal);
    const frame = { ...single, before: [...single.before, ...ids] };
    const own = countIn(transformer, `${name}_length`, join(folder, "sentence_bert_config.json"));
    const maxTokens = Math.min(native.maxTokens, own < Infinity ? own : layout.maxTokens);
    const promptTokens = await tokenizer.count(prompt, signal);
    if (sizeOf(frame) + promptTokens >= maxTokens)
      throw broken(folder, `leaves a text none of its ${maxTokens} tokens`);
    return { frame, prompt, maxTokens, skipped: skipsPrompt && markup ? frame.before.length + promptTokens : 0 };
  };
  return {
    query: await roleOf("query", prompts.get("query")),
    document: await roleOf("document", prompts.get("document") ?? prompts.get("passage") ?? prompts.get("corpus")),
    none: await roleOf("none", prompts.get(settings.default_prompt_name)),
  };
}
