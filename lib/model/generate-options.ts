import {
  abortSignal,
  absolutePath,
  boolean,
  type Check,
  type Checked,
  checkOptions,
  integer,
  invalid,
  listOf,
  number,
  oneOf,
  record,
  satisfying,
} from "../checks.js";
import { type ConstraintOptions, constraintRules } from "../grammar/index.js";
import type { Abortable } from "../hub/index.js";
import { type ToolOptions, toolRules } from "../tools/options.js";
import { type Adapter, checkAdapter } from "./adapter.js";
import { type DecodingOptions, decodingRules } from "./decoding-options.js";
import { type DiffusionOptions, diffusion } from "./diffusion.js";
import { fromGenerationConfig } from "./generation-config.js";
import { type TokenizeOptions, tokenizeRules } from "./prompt-options.js";

export interface GenerateOptions<T = unknown>
  extends TokenizeOptions,
    ConstraintOptions<T>,
    ToolOptions,
    DecodingOptions,
    Abortable {
  /** For reasoning, answer and calls, over all tool rounds. Default, and upper bound: the rest of the context. */
  maxTokens?: number | undefined;
  /** End the reply before the first of these in its `text`. Up to 256 strings of up to 4,096 characters. */
  stop?: readonly string[] | undefined;
  /** Go on past the tokens that end a reply. Default false. */
  ignoreEos?: boolean | undefined;
  /**
   * From 0, which is greedy, to 100. This, `topK`, `topP`, `minP` and `repetitionPenalty` default to the checkpoint's
   * generation_config.json. If that says nothing of sampling, replies are greedy.
   */
  temperature?: number | undefined;
  /** Draw from this many of the likeliest tokens. 0 is no limit. */
  topK?: number | undefined;
  /** Draw from the fewest likeliest tokens that hold this share of the probability. 1 is no limit. */
  topP?: number | undefined;
  /** Leave out tokens that are less likely than this share of the likeliest. 0 is no limit. */
  minP?: number | undefined;
  /** An integer. The same seed repeats a reply, whatever else is running. Default: a random one for each call. */
  seed?: number | undefined;
  /** From 0.01 to 100. Above 1, it lowers every token of the prompt and of the reply so far. */
  repetitionPenalty?: number | undefined;
  /** From -2 to 2. Subtracted from the logit of every token of the reply so far. Default 0. */
  presencePenalty?: number | undefined;
  /** From -2 to 2. Subtracted once for each time that the token is in the reply so far. Default 0. */
  frequencyPenalty?: number | undefined;
  /** Added to these tokens' logits. From -1,000,000 to 1,000,000, or -Infinity, which bans the token. */
  logitBias?: Readonly<Record<number, number>> | undefined;
  /** Report each token's log-probability, before any filter or temperature, and up to 100 alternatives. */
  logprobs?: number | undefined;
  /**
   * With "error", the default, a prompt that leaves no room for a reply is CONTEXT_OVERFLOW. "drop-oldest" leaves out
   * whole turns, never the leading system messages or the last turn, until the reply has room for `maxTokens` (at most
   * half of the context; a quarter without it).
   */
  overflow?: "error" | "drop-oldest" | undefined;
  /** Save progress in this file; the same call made again, in any process, goes on from it. It stays at the end. */
  checkpoint?: string | undefined;
  /** Run the tokens that a constraint forces in one step. It changes none of them; turn it off to measure. Default true. */
  fill?: boolean | undefined;
  /** From this model's `loadAdapter`. Calls with any adapters, or none, share a batch. */
  adapter?: Adapter | undefined;
  /** For a diffusion model. There `temperature` multiplies the checkpoint's own schedule, and its default is 1. */
  diffusion?: DiffusionOptions | undefined;
}

const MAX_BIAS = 1e6;

const logitBias: Check<[number, number][]> = (value, name) =>
  Object.entries(record(value, name)).map(([token, bias]) => {
    if (!/^(0|[1-9]\d{0,8})$/.test(token)) throw invalid(`Each key of ${name}`, "a token id", token);
    return [Number(token), bias === -Infinity ? bias : number(-MAX_BIAS, MAX_BIAS)(bias, `${name}[${token}]`)];
  });

const stopString = satisfying<string>(
  "a string of 1 to 4096 characters",
  (value) => typeof value === "string" && value.length >= 1 && value.length <= 4096,
);

const samplingRules = {
  temperature: number(0, 100),
  topK: integer(0, 2 ** 31 - 1),
  topP: number(0, 1),
  minP: number(0, 1),
  repetitionPenalty: number(0.01, 100),
};

export const generateRules = {
  ...tokenizeRules,
  ...constraintRules,
  ...toolRules,
  ...decodingRules,
  ...samplingRules,
  signal: abortSignal,
  maxTokens: satisfying<number>("a positive integer", (v) => v === Infinity || (Number.isInteger(v) && Number(v) > 0)),
  stop: listOf(stopString, 256),
  ignoreEos: boolean,
  seed: integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
  presencePenalty: number(-2, 2),
  frequencyPenalty: number(-2, 2),
  logitBias,
  logprobs: integer(0, 100),
  overflow: oneOf("error", "drop-oldest"),
  checkpoint: absolutePath,
  fill: boolean,
  adapter: checkAdapter,
  diffusion,
};

export type CheckedGenerateOptions = Checked<typeof generateRules>;
export type SamplingDefaults = Required<Checked<typeof samplingRules>>;

export function checkGenerateOptions(options: unknown, owner: string): CheckedGenerateOptions {
  return checkOptions(options, generateRules, owner);
}

export function readSamplingDefaults(folder: string): Promise<SamplingDefaults> {
  return fromGenerationConfig(folder, (read, config) => {
    const temperature = read("temperature", samplingRules.temperature, config.do_sample ? 1 : 0);
    return {
      temperature: config.do_sample === false ? 0 : temperature,
      // Some checkpoints write -1 for no limit.
      topK: config.top_k === -1 ? 0 : read("top_k", samplingRules.topK, 0),
      topP: read("top_p", samplingRules.topP, 1),
      minP: read("min_p", samplingRules.minP, 0),
      repetitionPenalty: read("repetition_penalty", samplingRules.repetitionPenalty, 1),
    };
  });
}
