import { isRecord } from "../checks.js";
import { InferenceError } from "../errors.js";
import { selectGguf } from "./gguf-files.js";

export const WEIGHT_INDEX = "model.safetensors.index.json";
export const TOKENIZER = "tokenizer.json";
/** What most of mlx-community's Whisper models have in place of safetensors. */
const NUMPY_WEIGHTS = "weights.npz";
/** Where some converters put a checkpoint's head for multi-token prediction, as a model of its own. */
export const MTP_FOLDER = "mtp/";
export const MTP_CONFIG = `${MTP_FOLDER}config.json`;

const SMALL_FILES = [
  "config.json",
  "generation_config.json",
  "kv_config.json",
  TOKENIZER,
  "tokenizer_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
  "chat_template.json",
  "processor_config.json",
  "preprocessor_config.json",
  "video_preprocessor_config.json",
  "modules.json",
  "sentence_bert_config.json",
  "config_sentence_transformers.json",
];
/** Where OptiQ's conversions keep the encoders of images and sound. An index may or may not name it. */
const SIDECARS = ["optiq_vision.safetensors", "optiq/optiq_vision.safetensors"];

/** sentence-transformers keeps each module after the first in a folder such as 1_Pooling or 2_Dense. */
export function isModuleFile(path: string): boolean {
  return /^[1-9]\d*_\w+\/(config\.json|model\.safetensors)$/.test(path);
}

const isLoose = (path: string) => /^(model|weights)[^/]*\.safetensors$/.test(path);

function isMtpFile(path: string): boolean {
  const name = path.slice(MTP_FOLDER.length);
  return path.startsWith(MTP_FOLDER) && (name === "config.json" || name === WEIGHT_INDEX || isLoose(name));
}

/** Whether there are weights other than GGUF's. They win, unless a GGUF file is named. */
export function hasCheckpoint(paths: string[]): boolean {
  return paths.some((path) => isLoose(path) || path === WEIGHT_INDEX || path === NUMPY_WEIGHTS);
}

/** The config and weights of a LoRA adapter, in PEFT's layout or mlx-lm's, if both are there. */
export function selectAdapter(paths: string[]): string[] | undefined {
  const weights = ["adapter_model.safetensors", "adapters.safetensors"].filter((path) => paths.includes(path));
  return weights.length > 0 && paths.includes("adapter_config.json") ? ["adapter_config.json", ...weights] : undefined;
}

/**
 * The files that a model needs, out of those in its repository; throws if they do not make a model. Of a GGUF model,
 * they are its parts in order. `readIndex` is called only if the weights are sharded.
 */
export async function selectFiles(
  id: string,
  paths: string[],
  readIndex: () => Promise<Record<string, unknown> | undefined>,
  ggufFile?: string,
): Promise<string[]> {
  if (ggufFile !== undefined || !hasCheckpoint(paths)) {
    const parts = selectGguf(id, paths, ggufFile);
    const files = parts.length > 0 ? parts : selectAdapter(paths);
    if (files) return files;
    throw new InferenceError(
      "UNSUPPORTED",
      `${id} has no safetensors or GGUF weights. Use a repository that has them.`,
    );
  }
  const sharded = paths.includes(WEIGHT_INDEX);
  const loose = paths.filter(isLoose);
  if (loose.length === 0 && paths.includes(NUMPY_WEIGHTS)) loose.push(NUMPY_WEIGHTS);
  if (!paths.includes("config.json")) {
    throw new InferenceError("INVALID_MODEL", `${id} has no config.json. Use a transformers or MLX checkpoint.`);
  }
  const others = [...SMALL_FILES, ...SIDECARS].filter((path) => paths.includes(path));
  if (others.includes("modules.json")) others.push(...paths.filter(isModuleFile));
  if (paths.includes(MTP_CONFIG)) others.push(...paths.filter(isMtpFile));
  if (sharded) return [...new Set([...others, WEIGHT_INDEX, ...shardsOf(id, paths, await readIndex())])];
  return [...others, ...(loose.includes("model.safetensors") ? ["model.safetensors"] : loose)];
}

function shardsOf(id: string, paths: string[], index: Record<string, unknown> | undefined): string[] {
  const broken = (fault: string) =>
    new InferenceError("INVALID_MODEL", `The ${WEIGHT_INDEX} of ${id} ${fault}. Use another revision or repository.`);
  const shards = [...new Set(isRecord(index?.weight_map) ? Object.values(index.weight_map) : [])];
  if (shards.length === 0) throw broken("names no weights");
  return shards.map((shard) => {
    if (typeof shard === "string" && shard.endsWith(".safetensors") && paths.includes(shard)) return shard;
    throw broken(`names ${JSON.stringify(shard)}, which is not a safetensors file of the repository`);
  });
}
