// The two ways to show a reranker a query and a document.

import { join } from "node:path";
import { InferenceError } from "../errors.js";
import { readText } from "../model-files.js";
import { type Frame, shareOfFirst } from "./frame.js";
import { beyond, broken, type Layout } from "./layout.js";
import type { Head } from "./load.js";
import type { Tokenizer } from "./tokenizer.js";

export interface Pairing {
  frame: Frame;
  /** The first text of every pair. */
  lead(query: string, instruction: string | undefined): string;
  /** Goes before each document, and is tokenized with it. */
  gap: string;
  /** How many tokens of the first text are kept. The second gets the rest of the room. */
  share(first: number, second: number, room: number): number;
}

// Qwen3-Reranker was trained on exactly these.
const TASK = "Judge whether the Document meets the requirements based on the Query and the Instruct provided.";
const OPENING = `<|im_start|>system\n${TASK} Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n`;
const CLOSING = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
const INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query";

const isJudge = (layout: Layout) => layout.modelType === "qwen3";

async function answerTokens(tokenizer: Tokenizer, folder: string, signal: AbortSignal): Promise<number[]> {
  const ids = await Promise.all(["no", "yes"].map((word) => tokenizer.encode(word, 2, signal)));
  if (ids.every(({ length }) => length === 1)) return ids.flatMap((one) => [...one]);
  throw broken(join(folder, "tokenizer.json"), 'has no token for "yes" or for "no"');
}

/** Refuses what is not a reranker that we know. Of two logits, the second is for a match. */
export async function chooseHead(
  layout: Layout,
  signal: AbortSignal,
): Promise<(text: Promise<Tokenizer>) => Promise<Head>> {
  const { folder, head, modules = [] } = layout;
  const scorer = modules[0]?.kind === "LogitScore" ? modules[0] : undefined;
  const embeds = modules[0]?.kind === "Pooling" && layout.settings.model_type !== "CrossEncoder";
  const other = modules.find((module) => module !== scorer);
  if (other && !embeds) throw beyond(join(folder, "modules.json"), `a module ${other.kind} in ${other.folder}`);
  if (embeds || !(head === "classifier" || (head === "language" && isJudge(layout)))) {
    const loader = head === "language" && !embeds ? "loadModel" : "loadEmbedder";
    const advice = `Load it with ${loader}, or use a cross-encoder such as cross-encoder/ms-marco-MiniLM-L6-v2.`;
    throw new InferenceError("UNSUPPORTED", `${folder} has no head that scores a query and a document. ${advice}`);
  }
  if (layout.templated) {
    const template = (await readText(join(folder, "chat_template.jinja"))) ?? String(layout.tokenizer.chat_template);
    if (!isJudge(layout) || !template.includes(TASK)) throw beyond(folder, "a prompt other than Qwen3-Reranker's");
  }
  if (head === "classifier") return async () => ({ output: "classifier", labelTokens: [], dense: [] });

  const stated = scorer?.config && [scorer.config.false_token_id, scorer.config.true_token_id];
  if (scorer && stated && !stated.every((id) => Number.isInteger(id) && (id as number) >= 0)) {
    throw beyond(join(scorer.folder, "config.json"), "a score that is not from two tokens");
  }
  return async (tokenizer) => {
    const labelTokens = (stated as number[] | undefined) ?? (await answerTokens(await tokenizer, folder, signal));
    return { output: "tokens", labelTokens, dense: [] };
  };
}

async function judge(tokenizer: Tokenizer, standing: string, signal: AbortSignal): Promise<Pairing> {
  const encode = async (markup: string) => {
    const { ids, rest } = await tokenizer.encodeOpening(markup, signal);
    return [...ids, ...(await tokenizer.encode(rest, Infinity, signal))];
  };
  return {
    frame: { before: await encode(OPENING), between: [], after: await encode(CLOSING) },
    lead: (query, instruction = standing) => `<Instruct>: ${instruction}\n<Query>: ${query}\n<Document>:`,
    gap: " ",
    share: (first, _, room) => Math.min(first, room),
  };
}

export async function readPairing(layout: Layout, tokenizer: Tokenizer, signal: AbortSignal): Promise<Pairing> {
  const prompt = layout.prompts.get(layout.settings.default_prompt_name) ?? "";
  if (isJudge(layout)) return judge(tokenizer, prompt || INSTRUCTION, signal);
  const { pair } = tokenizer.frames;
  const inputs = layout.tokenizer.model_input_names;
  const typed = !Array.isArray(inputs) || inputs.includes("token_type_ids");
  return {
    frame: typed ? pair : { ...pair, firstType: undefined },
    lead(query, instruction) {
      if (instruction === undefined) return prompt + query;
      throw new InferenceError("UNSUPPORTED", "This model takes no instruction. Leave it out, or use Qwen3-Reranker.");
    },
    gap: "",
    share: shareOfFirst,
  };
}
