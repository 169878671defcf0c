import { arrayLike, type Check, checkOptions, integer, invalid, listOf, number } from "../checks.js";
import { InferenceError } from "../errors.js";
import { type Curve, curve } from "./curve.js";

export interface BeamOptions {
  /** From 1 to 64. */
  width: number;
  /** Splits the beams into groups that avoid each other's tokens. It must divide `width`. Default 1. */
  groups?: number | undefined;
  /** From -10 to 10. A score is the log-probability over the length to this power, so more favours length. Default 1. */
  lengthPenalty?: number | undefined;
  /** From 0 to 100. What a token costs for each beam of an earlier group that chose it at that step. Default 1. */
  diversityPenalty?: number | undefined;
}

export interface DecodingOptions {
  /** Search for the likeliest reply instead of sampling one. Its events come once the search has ended. */
  beams?: BeamOptions | undefined;
  /**
   * What the model may not write. A string is banned as text, however it is split into tokens; a run of token ids is
   * never completed. Up to 10,000 of up to 256 characters or ids.
   */
  banned?: readonly (string | ArrayLike<number>)[] | undefined;
  /**
   * At this share of the steps, drop every token that is likelier than `threshold` (0 to 0.5) except the least likely
   * of them. It acts before `temperature`, `topK`, `topP` and `minP`, and spares the tokens that end a reply.
   */
  xtc?: { probability: number; threshold: number } | undefined;
  /**
   * Maps log-probabilities through a rising curve: up to 64 points, with inputs from -50 to 0 and outputs from -100 to
   * 100, and a slope of 1 beyond them. "hlg" keeps the ratios among tokens under 1/12, and compresses likelier ones.
   */
  curve?: Curve | undefined;
}

const MAX_BAN_LENGTH = 256;

const beamRules = {
  width: integer(1, 64),
  groups: integer(1, 64),
  lengthPenalty: number(-10, 10),
  diversityPenalty: number(0, 100),
};

const beams = (value: unknown, name: string) => {
  const given = checkOptions(value, beamRules, name);
  const { groups = 1, lengthPenalty = 1, diversityPenalty = 1 } = given;
  const width = beamRules.width(given.width, `${name}.width`);
  if (width % groups !== 0) throw invalid(`${name}.groups`, `a divisor of the width, ${width}`, groups);
  if (groups === 1 && given.diversityPenalty !== undefined) {
    const fault = `${name}.diversityPenalty acts between groups, and there is only one.`;
    throw new InferenceError("INVALID_ARGUMENT", `${fault} Set groups, or leave it out.`);
  }
  return { width, groups, lengthPenalty, diversityPenalty };
};

const ban: Check<string | number[]> = (value, name) => {
  const item =
    typeof value === "string"
      ? value
      : Array.from(arrayLike(MAX_BAN_LENGTH)(value, name), (id, i) => integer(0, 2 ** 32 - 1)(id, `${name}[${i}]`));
  if (item.length > 0 && item.length <= MAX_BAN_LENGTH && !/\p{Surrogate}/u.test(`${item}`)) return item;
  throw invalid(name, `from 1 to ${MAX_BAN_LENGTH} whole characters or token ids`, value);
};

const xtcRules = { probability: number(0, 1), threshold: number(0, 0.5) };

const xtc = (value: unknown, name: string) => {
  const { probability, threshold } = checkOptions(value, xtcRules, name);
  return {
    probability: xtcRules.probability(probability, `${name}.probability`),
    threshold: xtcRules.threshold(threshold, `${name}.threshold`),
  };
};

export const decodingRules = { beams, banned: listOf(ban, 10_000), xtc, curve };
