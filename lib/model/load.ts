import { join } from "node:path";
import { abortable } from "../abort.js";
import type { NativeModel, WeightsSpec } from "../addon/loading.js";
import { refuseWithCluster } from "../cluster/options.js";
import { loadOnCluster } from "../cluster/remote.js";
import { InferenceError } from "../errors.js";
import { describeLocalGguf } from "../gguf/local.js";
import { samplingOf } from "../gguf/sampling.js";
import { isWhisper, resolveModel, type Source } from "../hub/index.js";
import { type Processor, readProcessor } from "../media/processor.js";
import { MediaReader } from "../media/reader.js";
import { readConfig } from "../model-files.js";
import { ownEngine, requireAddon } from "../native.js";
import { loadCodec } from "../text/index.js";
import { readDiffusionDefaults } from "./diffusion.js";
import { checkTokenizer, resolveDrafter } from "./draft.js";
import { readSamplingDefaults } from "./generate-options.js";
import { checkModelOptions, type ModelOptions } from "./load-options.js";
import { LoadedModel, type Model } from "./model.js";
import { loadSpec, weightsSpec } from "./spec.js";
import { loadWeights } from "./weights.js";

type Options = ReturnType<typeof checkModelOptions>;

/** A damaged config is left to the native loader, which says more. */
async function refuseWhisper(source: Source, folder: string): Promise<void> {
  const config = await readConfig(join(folder, "config.json")).catch(() => undefined);
  if (!config || !isWhisper(config)) return;
  throw new InferenceError("UNSUPPORTED", `${source} is a speech model. Load it with loadTranscriber.`);
}

async function readGguf(folder: string, parts: string[]) {
  const { made, metadata } = await describeLocalGguf(folder, parts);
  return { made, defaults: samplingOf(metadata) };
}

function textOnly(): Processor {
  const refusal = refuseWithCluster("An image, a sound or a video", "Leave it out, or load the model on one machine.");
  return { image: refusal, audio: refusal, video: refusal };
}

async function load(source: Source, options: Options, signal: AbortSignal): Promise<Model> {
  requireAddon();
  const { folder, parts } = await resolveModel(source, { ...options, signal });
  const gguf = parts.length > 0 ? await readGguf(folder, parts) : undefined;
  if (!gguf) await refuseWhisper(source, folder);
  const drafter = await resolveDrafter(folder, { ...options, signal });
  // The tokenizer loads on its own thread meanwhile. If both fail, the fault in the weights says more.
  const text = loadCodec(folder, parts[0]);
  const weights = (async () => {
    const codec = drafter && (await text.catch(() => undefined));
    if (codec) await checkTokenizer(drafter, codec);
    const specOf = (spec: WeightsSpec) => loadSpec({ ...spec, ...(gguf && { made: gguf.made }) }, options, drafter);
    const { cluster } = options;
    if (cluster) return loadOnCluster(source, specOf(weightsSpec(folder, options)), { ...options, cluster }, signal);
    const native = await loadWeights<NativeModel>(folder, options, signal, (addon, address, spec) =>
      addon.loadModel(...address, specOf(spec)),
    );
    return { native, engine: ownEngine };
  })();
  const defaults = gguf ? gguf.defaults : readSamplingDefaults(folder);
  await Promise.allSettled([weights, text, defaults]);
  try {
    const loaded = { ...(await weights), codec: await text, defaults: await defaults };
    const diffusion = loaded.native.canvas ? await readDiffusionDefaults(folder) : undefined;
    const media = new MediaReader(
      options.cluster ? textOnly() : await readProcessor(folder, loaded.native, loaded.codec),
    );
    signal.throwIfAborted();
    return new LoadedModel({ ...loaded, media, diffusion, countsDrafts: !!options.draft });
  } catch (error) {
    await Promise.allSettled([
      weights.then(({ native, engine }) => engine.release(native.handle)),
      text.then((codec) => codec.dispose()),
    ]);
    throw error;
  }
}

/** Loads a language model from a folder, a GGUF file or Hugging Face, downloading it first if it is not in the cache. */
export async function loadModel(source: Source, options?: ModelOptions): Promise<Model> {
  const checked = checkModelOptions(options, "loadModel");
  return abortable([checked.signal], (signal) => load(source, checked, signal));
}
