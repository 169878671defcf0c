import { join } from "node:path";
import { abortable } from "../abort.js";
import type { NativeWhisper } from "../addon/speech.js";
import { InferenceError } from "../errors.js";
import { isWhisper, resolveSource, type Source, tokenizerFolderOf } from "../hub/index.js";
import { checkLoadOptions, type LoadOptions } from "../model/load-options.js";
import { loadWeights } from "../model/weights.js";
import { readConfig } from "../model-files.js";
import { release, requireAddon } from "../native.js";
import { LoadedTranscriber, type Transcriber } from "./transcriber.js";
import { describeWhisper } from "./whisper/model.js";
import { readVocabulary } from "./whisper/vocabulary.js";

async function readWhisperConfig(folder: string): Promise<Record<string, unknown>> {
  const path = join(folder, "config.json");
  const config = await readConfig(path);
  if (!config) throw new InferenceError("INVALID_MODEL", `${path} is missing. Use a transformers or MLX checkpoint.`);
  if (isWhisper(config)) return config;
  const message = `loadTranscriber takes Whisper models, but the model_type in ${path} is ${JSON.stringify(config.model_type)}.`;
  throw new InferenceError("UNSUPPORTED", `${message} Load a language model with loadModel.`);
}

async function load(source: Source, options: ReturnType<typeof checkLoadOptions>, signal: AbortSignal) {
  requireAddon();
  const folder = await resolveSource(source, { ...options, signal });
  const config = await readWhisperConfig(folder);
  const generation = (await readConfig(join(folder, "generation_config.json"))) ?? {};
  const tokenizerFolder = await tokenizerFolderOf(folder, { ...options, signal });
  const weights = loadWeights<NativeWhisper>(folder, options, signal, (addon, address, spec) =>
    addon.loadWhisper(...address, spec),
  );
  const vocabulary = readVocabulary(tokenizerFolder);
  await Promise.allSettled([weights, vocabulary]);
  const native = await weights;
  try {
    const whisper = describeWhisper(native, await vocabulary, config, generation);
    signal.throwIfAborted();
    return new LoadedTranscriber(whisper);
  } catch (error) {
    release(native.handle);
    throw error;
  }
}

/** Loads a Whisper model from a folder or from Hugging Face, downloading it first if it is not in the cache. */
export async function loadTranscriber(source: Source, options?: LoadOptions): Promise<Transcriber> {
  const checked = checkLoadOptions(options, "loadTranscriber");
  return abortable([checked.signal], (signal) => load(source, checked, signal));
}
