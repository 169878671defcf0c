import type { LoadSpec, WeightsSpec } from "../addon/loading.js";
import { ownCacheFolder } from "../own-cache.js";
import { type DraftFiles, draftSpec } from "./draft.js";
import type { checkLoadOptions, checkModelOptions } from "./load-options.js";

const DEFAULT_DISK_BYTES = 10e9;

export function weightsSpec(folder: string, options: ReturnType<typeof checkLoadOptions>): WeightsSpec {
  const { device = "auto", threads = 0, memoryLimit = 0 } = options;
  const { bits = 0, groupSize = 0, mode = "affine" } = options.quantize ?? {};
  return { folder, device, threads, bits, groupSize, mode, memoryLimit };
}

export function loadSpec(
  weights: WeightsSpec,
  options: ReturnType<typeof checkModelOptions>,
  drafter?: DraftFiles,
): LoadSpec {
  const { contextLength = 0, maxConcurrency = 8, maxQueue = 10_000, kvCache, prefixCache, experts } = options;
  const { maxBytes = -1, dir = "", maxDiskBytes = DEFAULT_DISK_BYTES } = prefixCache || {};
  return {
    ...weights,
    contextLength,
    maxConcurrency,
    maxQueue,
    kvEncoding: kvCache?.encoding ?? "",
    kvLayout: kvCache?.layout ?? "",
    sharePrefixes: prefixCache !== false,
    prefixBytes: prefixCache === false ? 0 : maxBytes,
    prefixDir: dir,
    prefixDiskBytes: maxDiskBytes,
    expertBytes: experts?.cacheBytes ?? 0,
    pinnedExperts: experts?.pin ?? [],
    expertDir: experts ? (experts.dir ?? ownCacheFolder("experts")) : "",
    draft: draftSpec(options.draft, drafter),
    release: require("../../package.json").version,
  };
}
