import { randomInt } from "node:crypto";
import type { GenerationSpec } from "../addon/generation.js";
import { tableOf } from "./curve.js";
import type { CheckedGenerateOptions } from "./generate-options.js";
import { checkPromptTokens, contextOverflow, type Loaded } from "./loaded.js";

const NEUTRAL = { temperature: 0, topK: 0, topP: 1, minP: 0, repetitionPenalty: 1 };

/** All but the grammar and the banned strings. */
export function specFor(model: Loaded, prompt: Uint32Array, options: CheckedGenerateOptions): GenerationSpec {
  const { contextLength, vocabSize } = model.native;
  if (prompt.length >= contextLength) {
    throw contextOverflow(`The prompt has ${prompt.length} tokens and the reply needs one more`, contextLength);
  }
  return {
    presencePenalty: 0,
    frequencyPenalty: 0,
    logitBias: [],
    logprobs: undefined,
    seed: randomInt(2 ** 48 - 1),
    fill: true,
    ...(options.beams ? NEUTRAL : model.defaults),
    ...(model.diffusion && { temperature: 1 }),
    ...options,
    diffusion: model.diffusion && { ...model.diffusion, ...options.diffusion },
    prompt: checkPromptTokens(prompt, vocabSize),
    maxTokens: Math.min(options.maxTokens ?? Infinity, contextLength - prompt.length),
    stopTokens: options.ignoreEos ? [] : model.codec.stopTokens,
    turnEnds: model.codec.stopTokens,
    resumed: 0,
    adapter: options.adapter?.handle,
    banned: options.banned?.flatMap((ban) => (typeof ban === "string" ? [] : [Uint32Array.from(ban)])),
    curve: options.curve && tableOf(options.curve),
  };
}
