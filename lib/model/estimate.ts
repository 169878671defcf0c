import { abortable } from "../abort.js";
import type { FileHead, NativeEstimate } from "../addon/loading.js";
import { isRecord } from "../checks.js";
import { refuseWithCluster } from "../cluster/options.js";
import { InferenceError } from "../errors.js";
import { readHeads } from "../hub/heads.js";
import { isWhisper, type Source } from "../hub/index.js";
import { parseConfig } from "../model-files.js";
import { requireAddon, runJob } from "../native.js";
import { draftSource, wantsMtp } from "./draft.js";
import { checkModelOptions, type ModelOptions } from "./load-options.js";
import { loadSpec, weightsSpec } from "./spec.js";

export interface Estimate {
  /** Whether `loadModel` has room for it with these options: within `memoryLimit`, beside the models already loaded. */
  fits: boolean;
  /** What is not yet in the cache. */
  downloadBytes: number;
  /** In memory, after any quantization. */
  weightBytes: number;
  /** Of the encoders of images and sound, which load at their first use. `peakBytes` counts them, and `fits` does not. */
  encoderBytes: number;
  kvBytesPerToken: number;
  /** How much the process grows to run one sequence of `contextLength`, the tokenizer and this library included. */
  peakBytes: number;
  /** That which was asked for, or else that which `loadModel` would pick. */
  contextLength: number;
  /** The longest context that fits and that the model is made for, or 0. */
  maxContextLength: number;
  /** Of a lone reply to a short prompt, from a brief measurement of this machine. Only on a CPU. */
  tokensPerSecond?: number;
}

// Measured on Linux: the addon with MLX and the tokenizer's thread, and the tokenizer for each token of its vocabulary.
const RUNTIME_BYTES = 22e6;
const BYTES_PER_VOCABULARY_TOKEN = 550;

function languageConfig(name: string, files: FileHead[]): Record<string, unknown> {
  const text = new TextDecoder().decode(files.find((file) => file.name === "config.json")?.head);
  const config = parseConfig(text, `${name}/config.json`);
  if (!isWhisper(config)) return config;
  throw new InferenceError("UNSUPPORTED", `${name} is a speech model, but estimate takes language models only.`);
}

/** Will a model fit, up to what context, and how fast will it be? Reads its config and headers, and no weights. */
export async function estimate(source: Source, options?: ModelOptions): Promise<Estimate> {
  const checked = checkModelOptions(options, "estimate");
  if (checked.cluster)
    throw refuseWithCluster("estimate", "Leave cluster out, and divide the sizes among the machines.");
  return abortable([checked.signal], async (signal) => {
    requireAddon();
    const { name, files, downloadBytes, mtp } = await readHeads(source, { ...checked, signal }, wantsMtp(checked));
    const config = languageConfig(name, files);
    const second = draftSource(checked);
    const drafter = second === undefined ? mtp : await readHeads(second, { ...checked, signal });
    const draftFiles = drafter && { folder: drafter.name, files: drafter.files, onDisk: false };
    const spec = loadSpec(weightsSpec(name, checked), checked, draftFiles);
    const native = await runJob<NativeEstimate>((addon, address) => addon.estimate(...address, spec, files), {
      signal,
    });
    const { fits, weightBytes, workBytes, cacheBytes, kvBytesPerToken, contextLength, maxContextLength } = native;
    const { vocab_size: vocabSize = config.vocab_size ?? 0 } = isRecord(config.text_config) ? config.text_config : {};
    const tokenizerBytes = BYTES_PER_VOCABULARY_TOKEN * Number(vocabSize);
    return {
      fits,
      downloadBytes: downloadBytes + (drafter?.downloadBytes ?? 0),
      weightBytes,
      encoderBytes: native.encoderBytes,
      kvBytesPerToken,
      peakBytes: weightBytes + native.encoderBytes + workBytes + cacheBytes + RUNTIME_BYTES + tokenizerBytes,
      contextLength,
      maxContextLength,
      ...(native.tokensPerSecond && { tokensPerSecond: native.tokensPerSecond }),
    };
  });
}
