import { isDeepStrictEqual } from "node:util";
import type { DiffusionSpec } from "../addon/generation.js";
import { checkOptions, integer, number, record } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { CheckedGenerateOptions } from "./generate-options.js";
import { fromGenerationConfig } from "./generation-config.js";
import type { Loaded } from "./loaded.js";

/** The defaults come from the checkpoint's generation_config.json. */
export interface DiffusionOptions {
  /** The most steps for one block, from 1 to 1,024. A block ends sooner once it is stable and sure. */
  steps?: number | undefined;
  /** Each step keeps the surest positions whose entropies add up to this, from 0 to 10,000, and redraws the rest. */
  entropyBound?: number | undefined;
  /** In place of that: each step keeps for good the tokens that are this likely, from 0 to 1, and at least one. */
  confidence?: number | undefined;
}

const rules = { steps: integer(1, 1024), entropyBound: number(0, 10_000), confidence: number(0, 1) };

export const diffusion = (value: unknown, name: string) => {
  const checked = checkOptions(value, rules, name);
  if (checked.entropyBound === undefined || checked.confidence === undefined) return checked;
  throw new InferenceError("INVALID_ARGUMENT", `${name} keeps tokens by entropyBound or by confidence. Leave one out.`);
};

export function readDiffusionDefaults(folder: string): Promise<DiffusionSpec> {
  return fromGenerationConfig(folder, (read, config) => {
    const sampler = record(config.sampler_config ?? {}, "sampler_config");
    return {
      steps: read("max_denoising_steps", rules.steps, 48),
      hottest: read("t_max", number(0.001, 100), 0.8),
      coolest: read("t_min", number(0, 100), 0.4),
      entropyBound: rules.entropyBound(sampler.entropy_bound ?? 0.1, "entropy_bound"),
      stableSteps: read("stability_threshold", integer(0, 1024), 1),
      finalEntropy: read("confidence_threshold", number(0, 100), 0.005),
    };
  });
}

/** Each needs tokens to be drawn one after another. */
const SEQUENTIAL = [
  ...["topK", "topP", "minP", "repetitionPenalty", "presencePenalty", "frequencyPenalty", "logitBias", "logprobs"],
  ...["schema", "regex", "grammar", "choices", "fill", "tools", "beams", "banned", "xtc", "curve", "checkpoint"],
] as const;

/** What clients send to say that they want none of it. */
const NEUTRAL: Record<string, unknown> = {
  ...{ topK: 0, topP: 1, minP: 0, repetitionPenalty: 1, presencePenalty: 0, frequencyPenalty: 0 },
  ...{ logitBias: [], tools: [], banned: [], fill: false },
};

export function refuseWithDiffusion(model: Loaded, what: string): void {
  if (!model.diffusion) return;
  const fault = `${what} needs a model that writes one token after another, but ${model.native.modelType} writes whole blocks.`;
  throw new InferenceError("UNSUPPORTED", `${fault} Do without it, or use another model.`);
}

export function checkDiffusion(model: Loaded, options: CheckedGenerateOptions): void {
  const sequential = SEQUENTIAL.find(
    (name) => options[name] !== undefined && !isDeepStrictEqual(options[name], NEUTRAL[name]),
  );
  if (sequential) refuseWithDiffusion(model, `The option "${sequential}"`);
  if (options.reasoning?.maxTokens !== undefined) refuseWithDiffusion(model, "A limit on reasoning");
  if (model.diffusion || !options.diffusion) return;
  const fault = `The option "diffusion" needs a diffusion model, and ${model.native.modelType} is none.`;
  throw new InferenceError("UNSUPPORTED", `${fault} Leave it out.`);
}
