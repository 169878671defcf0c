import type { BeamSpec } from "../addon/generation.js";

const FIELDS: Record<keyof BeamSpec, true> = {
  diffusion: true,
  prompt: true,
  media: true,
  resumed: true,
  maxTokens: true,
  stopTokens: true,
  turnEnds: true,
  temperature: true,
  topK: true,
  topP: true,
  minP: true,
  seed: true,
  repetitionPenalty: true,
  presencePenalty: true,
  frequencyPenalty: true,
  logitBias: true,
  logprobs: true,
  adapter: true,
  compiledGrammar: true,
  bannedText: true,
  fill: true,
  banned: true,
  xtc: true,
  curve: true,
  width: true,
  groups: true,
  lengthPenalty: true,
  diversityPenalty: true,
  stop: true,
};

/** What the addon reads of a reply's spec. The rest of the caller's options, such as tools, cannot leave the process. */
export function nativeFields(spec: object): object {
  return Object.fromEntries(Object.entries(spec).filter(([key]) => key in FIELDS));
}
