import type { Addon } from "../addon/functions.js";
import type { Address, Handle } from "../addon/handles.js";
import type { WeightsSpec } from "../addon/loading.js";
import { release, runJob } from "../native.js";
import type { checkLoadOptions } from "./load-options.js";
import { weightsSpec } from "./spec.js";

/** Runs one of the addon's loaders with the options that they all take. */
export function loadWeights<Native extends { handle: Handle<string> }>(
  folder: string,
  options: ReturnType<typeof checkLoadOptions>,
  signal: AbortSignal,
  start: (addon: Addon, address: Address, spec: WeightsSpec) => void,
): Promise<Native> {
  return runJob<Native, { loadedBytes: number; totalBytes: number }>(
    (addon, address) => start(addon, address, weightsSpec(folder, options)),
    {
      signal,
      onProgress: (bytes) => options.onProgress?.({ phase: "load", ...bytes }),
      discard: (loaded) => release(loaded.handle),
    },
  );
}
