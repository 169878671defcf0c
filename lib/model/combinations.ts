import { InferenceError } from "../errors.js";
import { checkConstraints } from "../grammar/index.js";
import type { Prompt } from "../text/index.js";
import { checkToolChoice } from "../tools/options.js";
import type { CheckedGenerateOptions } from "./generate-options.js";
import { checkTokens } from "./loaded.js";
import { skipsTemplate } from "./prompt-options.js";

const NOT_WITH_BEAMS = ["temperature", "topK", "topP", "minP", "seed", "xtc", "curve", "fill"] as const;

const refusal = (message: string) => new InferenceError("INVALID_ARGUMENT", message);

function checkIds({ logitBias = [], banned = [] }: CheckedGenerateOptions, vocabSize: number): void {
  const stray = logitBias.find(([token]) => token >= vocabSize);
  if (stray) throw refusal(`logitBias names the token ${stray[0]}, but this model's ids end at ${vocabSize - 1}.`);
  if (logitBias.length === vocabSize && logitBias.every(([, amount]) => amount === -Infinity)) {
    throw refusal("logitBias bans every token. Leave at least one.");
  }
  for (const [i, ban] of banned.entries()) if (typeof ban !== "string") checkTokens(ban, vocabSize, `banned[${i}]`);
}

/** Refuses options that are each valid, but do not go with one another, the prompt or the model. */
export function checkCombination(prompt: Prompt, options: CheckedGenerateOptions, vocabSize: number): void {
  checkIds(options, vocabSize);
  checkConstraints(options);
  checkToolChoice(options);
  if (options.overflow === "drop-oldest" && skipsTemplate(prompt, options)) {
    const fault = 'Raw text and token ids have no turns for overflow: "drop-oldest" to drop.';
    throw refusal(`${fault} Pass messages, or leave it out.`);
  }
  const sampling = options.beams && NOT_WITH_BEAMS.find((name) => options[name] !== undefined);
  if (sampling) throw refusal(`beams searches instead of sampling, so ${sampling} would do nothing. Leave one out.`);
  if (options.checkpoint === undefined) return;
  if (options.beams) {
    throw refusal("A checkpoint saves settled tokens, and beams settles none until its search ends. Leave one out.");
  }
  if (options.tools?.some((tool) => tool.execute)) {
    const fault = "A checkpoint does not save what a tool did, so going on from it would run execute again.";
    throw refusal(`${fault} Leave execute out and answer the calls yourself, or leave checkpoint out.`);
  }
}
