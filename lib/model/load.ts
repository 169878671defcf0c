import { abortable } from "../abort.js";
import type { LoadSpec, NativeModel } from "../addon.js";
import { resolveSource, type Source } from "../hub/index.js";
import { release, runJob } from "../native.js";
import { loadCodec } from "../text/index.js";
import { readSamplingDefaults } from "./generate-options.js";
import { checkModelOptions, type ModelOptions } from "./load-options.js";
import { LoadedModel, type Model } from "./model.js";

type Options = ReturnType<typeof checkModelOptions>;

function loadWeights(folder: string, options: Options, signal: AbortSignal): Promise<NativeModel> {
  const { device = "auto", threads = 0, contextLength = 0, maxConcurrency = 8, maxQueue = 10_000 } = options;
  const { bits = 0, groupSize = 0 } = options.quantize ?? {};
  const spec: LoadSpec = { folder, device, threads, contextLength, bits, groupSize, maxConcurrency, maxQueue };
  return runJob<NativeModel, { loadedBytes: number; totalBytes: number }>(
    (addon, address) => addon.loadModel(...address, spec),
    {
      signal,
      onProgress: (bytes) => options.onProgress?.({ phase: "load", ...bytes }),
      discard: (model) => release(model.handle),
    },
  );
}

async function load(source: Source, options: Options, signal: AbortSignal): Promise<Model> {
  const folder = await resolveSource(source, { ...options, signal });
  // The tokenizer loads on its own thread meanwhile. If both fail, the fault in the weights says more.
  const weights = loadWeights(folder, options, signal);
  const text = loadCodec(folder);
  const defaults = readSamplingDefaults(folder);
  await Promise.allSettled([weights, text, defaults]);
  try {
    const parts = { native: await weights, codec: await text, defaults: await defaults };
    signal.throwIfAborted();
    return new LoadedModel(parts);
  } catch (error) {
    await Promise.allSettled([weights.then(({ handle }) => release(handle)), text.then((codec) => codec.dispose())]);
    throw error;
  }
}

/** Loads a language model from a folder or from Hugging Face, downloading it first if it is not in the cache. */
export async function loadModel(source: Source, options?: ModelOptions): Promise<Model> {
  const checked = checkModelOptions(options);
  return abortable([checked.signal], (signal) => load(source, checked, signal));
}
