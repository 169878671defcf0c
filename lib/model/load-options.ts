import {
  boolean,
  byteCount,
  type Check,
  checkOptions,
  integer,
  invalid,
  isRecord,
  oneOf,
  unsupported,
} from "../checks.js";
import { type ClusterOptions, cluster, refuseWithCluster } from "../cluster/options.js";
import { InferenceError } from "../errors.js";
import { type HubOptions, hubRules } from "../hub/index.js";
import {
  type ExpertOptions,
  experts,
  type KvCacheOptions,
  kvCache,
  type PrefixCacheOptions,
  prefixCache,
} from "./cache-options.js";
import { type DraftOptions, draft } from "./draft.js";

/**
 * "affine", the default, has 2, 3, 4, 5, 6 or 8 bits, in groups of 32, 64 (the default) or 128. "mxfp4" has 4 bits in
 * groups of 32. "trellis" has 2, 3 or 4 bits and no groups, and is slow to make: `convert` does so once.
 */
export type Quantize =
  4 | 8 | { bits: number; groupSize?: number | undefined; mode?: "affine" | "mxfp4" | "trellis" | undefined };

export interface LoadOptions extends HubOptions {
  /** Default "auto": the GPU if this build of MLX finds one. */
  device?: "auto" | "cpu" | "gpu" | undefined;
  /** For loading, and for running on a CPU. Default: the physical cores that the process may use. */
  threads?: number | undefined;
  /**
   * Quantize while loading; the float model is never held whole. The output layer and attention's values keep at least 6 bits, and a matrix
   * whose rows are not whole groups stays as it is. Default: the weights as stored.
   */
  quantize?: Quantize | undefined;
  /**
   * Bytes for the weights, one step's activations and all caches. Work that would pass it waits, and what can never fit
   * is OUT_OF_MEMORY. Default: 90% of the machine's or the container's memory, shared by all models of the process.
   */
  memoryLimit?: number | undefined;
}

export interface ModelOptions extends LoadOptions {
  /** Prompt and reply together. Default: the smaller of what it was trained for and what fits. The cache grows on demand. */
  contextLength?: number | undefined;
  /** Calls that run as one batch. Default 8. Further calls wait. */
  maxConcurrency?: number | undefined;
  /** Waiting calls past this fail with QUEUE_FULL. Default 10,000. */
  maxQueue?: number | undefined;
  kvCache?: KvCacheOptions | undefined;
  /** Reuses what earlier calls and sessions have computed of a prompt. On by default, in memory. */
  prefixCache?: boolean | PrefixCacheOptions | undefined;
  /** Keeps only some of a mixture's experts in memory, and reads the others from disk. Default: all stay in memory. */
  experts?: ExpertOptions | undefined;
  /** Guesses several tokens for each step to verify, which saves time. Default: "ngram", for greedy replies on a CPU. */
  draft?: "ngram" | "mtp" | DraftOptions | false | undefined;
  /** Splits the model over this machine and others. `threads` and `memoryLimit` are then this machine's. */
  cluster?: ClusterOptions | undefined;
}

const inMode =
  (mode: string, check: Check<number>): Check<number> =>
  (value, name) =>
    check(value, `${name} in the mode "${mode}"`);

const MODES = {
  affine: { bits: oneOf(2, 3, 4, 5, 6, 8), groupSize: oneOf(32, 64, 128) },
  mxfp4: { bits: inMode("mxfp4", oneOf(4)), groupSize: inMode("mxfp4", oneOf(32)) },
  trellis: { bits: inMode("trellis", oneOf(2, 3, 4)) },
};
const mode = oneOf("affine", "mxfp4", "trellis");

const quantize: Check<{ bits: number; groupSize?: number; mode?: keyof typeof MODES }> = (value, name) => {
  if (value === 4 || value === 8) return { bits: value };
  if (!isRecord(value) || value.bits === undefined) throw invalid(name, "4, 8 or { bits, groupSize, mode }", value);
  const chosen = value.mode === undefined ? "affine" : mode(value.mode, "mode");
  const owner = chosen === "affine" ? name : `${name} in the mode "${chosen}"`;
  return checkOptions(value, { ...MODES[chosen], mode }, owner) as { bits: number };
};

/** A feature that is always off. */
const off: Check<false> = (value, name) => {
  if (isRecord(value) || boolean(value, name)) throw unsupported(`The option "${name}"`);
  return false;
};

export const loadRules = {
  ...hubRules,
  device: oneOf("auto", "cpu", "gpu"),
  threads: integer(1, 256),
  quantize,
  memoryLimit: byteCount(1),
  wiredMemory: off,
};

const modelRules = {
  ...loadRules,
  contextLength: integer(2, 2 ** 24),
  maxConcurrency: integer(1, 256),
  maxQueue: integer(0, 1_000_000),
  kvCache,
  prefixCache,
  experts,
  draft,
  cluster,
};

export function checkLoadOptions(options: unknown, owner: string) {
  return checkOptions(options, loadRules, owner);
}

export function checkModelOptions(options: unknown, owner: string) {
  const checked = checkOptions(options, modelRules, owner);
  if (checked.cluster && checked.experts) throw refuseWithCluster("The option experts", "Leave one of them out.");
  if (checked.cluster && checked.prefixCache && checked.prefixCache.dir !== undefined) {
    throw refuseWithCluster("The dir of prefixCache", "Leave it out, to keep prefixes in memory only.");
  }
  if (checked.experts?.dir === undefined || checked.quantize) return checked;
  const fault = "The dir of experts holds what quantize makes, but quantize is not set.";
  throw new InferenceError("INVALID_ARGUMENT", `${fault} Set it, or leave dir out.`);
}
