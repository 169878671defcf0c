import {
  absolutePath,
  byteCount,
  type Check,
  type Checked,
  checkOptions,
  integer,
  invalid,
  isRecord,
  listOf,
  oneOf,
} from "../checks.js";
import { InferenceError } from "../errors.js";

export const KV_ENCODINGS = ["f32", "f16", "int8", "int4", "turbo"] as const;
export const KV_LAYOUTS = ["contiguous", "paged"] as const;

export interface KvCacheOptions {
  /**
   * How keys and values are stored. "turbo" has 8-bit keys and rotated 3-bit values. It, "int8" and "int4" need a head
   * size that is a multiple of 32. Default: the widths in the checkpoint's kv_config.json, or else 16 bits.
   */
  encoding?: (typeof KV_ENCODINGS)[number] | undefined;
  /** Sequences share "paged" caches, and copy "contiguous" ones. Default: "paged", or on Metal whichever suits the moment. */
  layout?: (typeof KV_LAYOUTS)[number] | undefined;
}

export interface PrefixCacheOptions {
  /** In memory. Default: an eighth of the machine's. It gives way whenever a call needs the room. */
  maxBytes?: number | undefined;
  /** A folder in which prefixes outlive eviction and restarts. Models and processes may share one. */
  dir?: string | undefined;
  /** For all of `dir`. Default 10 GB. */
  maxDiskBytes?: number | undefined;
}

export interface ExpertOptions {
  /** The most memory for routed experts. It must hold those that one token picks in one layer, beside the pinned ones. */
  cacheBytes: number;
  /** Experts that stay in memory once they have been read. Layers and experts count from 0. */
  pin?: readonly { layer: number; expert: number }[] | undefined;
  /**
   * With `quantize`: the folder in which the quantized experts are written once, for later loads too. Default:
   * mlx-inference/experts in XDG_CACHE_HOME, or else in ~/.cache.
   */
  dir?: string | undefined;
}

const kvRules = { encoding: oneOf(...KV_ENCODINGS), layout: oneOf(...KV_LAYOUTS) };
const prefixRules = { maxBytes: byteCount(0), dir: absolutePath, maxDiskBytes: byteCount(1) };

export const kvCache: Check<Checked<typeof kvRules>> = (value, name) => checkOptions(value, kvRules, name);

export const prefixCache: Check<false | Checked<typeof prefixRules>> = (value, name) => {
  if (typeof value === "boolean") return value && {};
  if (!isRecord(value)) throw invalid(name, "false or { maxBytes, dir, maxDiskBytes }", value);
  const options = checkOptions(value, prefixRules, name);
  if (options.maxDiskBytes !== undefined && options.dir === undefined) {
    throw new InferenceError("INVALID_ARGUMENT", `${name} has maxDiskBytes but no dir. Add one, or leave it out.`);
  }
  return options;
};

const MAX_PINS = 65_536;
const index = integer(0, 2 ** 24);

const pin: Check<[layer: number, expert: number]> = (value, name) => {
  const { layer, expert } = checkOptions(value, { layer: index, expert: index }, name);
  if (layer === undefined || expert === undefined) throw invalid(name, "{ layer, expert }", value);
  return [layer, expert];
};

const expertRules = { cacheBytes: byteCount(1), pin: listOf(pin, MAX_PINS), dir: absolutePath };

export const experts: Check<Checked<typeof expertRules>> = (value, name) => {
  if (!isRecord(value) || value.cacheBytes === undefined) throw invalid(name, "{ cacheBytes, pin, dir }", value);
  return checkOptions(value, expertRules, name);
};
