// What sentence-transformers keeps beside a checkpoint, in the spelling of any of its versions.

import { join } from "node:path";
import { isRecord } from "../checks.js";
import { InferenceError } from "../errors.js";
import { isWhisper } from "../hub/index.js";
import { staysInside } from "../hub/names.js";
import { parseConfig, readConfig, readText } from "../model-files.js";

type Config = Record<string, unknown>;

export interface Module {
  /** The class, such as "Pooling". One from outside sentence-transformers keeps its whole name. */
  kind: string;
  folder: string;
  config: Config | undefined;
}

export interface Layout {
  folder: string;
  modelType: unknown;
  /** What the checkpoint was saved with, on top of its layers. */
  head: "classifier" | "language" | undefined;
  /** Those after the Transformer. Undefined without modules.json. */
  modules: Module[] | undefined;
  /** sentence_bert_config.json */
  transformer: Config;
  /** config_sentence_transformers.json */
  settings: Config;
  /** tokenizer_config.json */
  tokenizer: Config;
  /** Whether sentence-transformers would put each text through the chat template. */
  templated: boolean;
  maxTokens: number;
  prompts: Map<unknown, string>;
}

export function broken(path: string, fault: string): InferenceError {
  return new InferenceError("INVALID_MODEL", `${path} ${fault}. Repair it, or download the model again.`);
}

export function beyond(path: string, feature: string): InferenceError {
  return new InferenceError("UNSUPPORTED", `${path} asks for ${feature}, which is not supported. Use another model.`);
}

/** Infinity if it is not stated. */
export function countIn(config: Config, key: string, path: string): number {
  const value = config[key] ?? Infinity;
  if (typeof value === "number" && value >= 1) return Math.floor(value);
  throw broken(path, `has ${JSON.stringify(value)} for ${key}`);
}

async function readModules(folder: string): Promise<Module[] | undefined> {
  const path = join(folder, "modules.json");
  const text = await readText(path);
  if (text === undefined) return undefined;
  const { list } = parseConfig(`{"list":${text}}`, path);
  if (!Array.isArray(list) || list.length === 0) throw broken(path, "lists no modules");
  const modules: Module[] = [];
  for (const [index, entry] of list.entries()) {
    const { type, path: place } = isRecord(entry) ? entry : ({} as Config);
    if (typeof type !== "string" || typeof place !== "string" || (place && !staysInside(place))) {
      throw broken(path, `lists ${JSON.stringify(entry)}, which is not a module within the model's folder`);
    }
    const kind = type.replace(/^sentence_transformers\.(.*\.)?/, "");
    if (index === 0 && (kind !== "Transformer" || place)) throw beyond(path, `a first module ${kind} in "${place}"`);
    if (index === 0 || kind === "Dropout") continue;
    modules.push({ kind, folder: join(folder, place), config: await readConfig(join(folder, place, "config.json")) });
  }
  return modules;
}

function headOf({ architectures }: Config): Layout["head"] {
  if (/ForSequenceClassification\b/.test(String(architectures))) return "classifier";
  return /ForCausalLM\b/.test(String(architectures)) ? "language" : undefined;
}

export async function readLayout(folder: string): Promise<Layout> {
  const pathOf = (name: string) => join(folder, `${name}.json`);
  const config = await readConfig(pathOf("config"));
  if (!config) {
    throw new InferenceError("INVALID_MODEL", `${pathOf("config")} is missing. Use a transformers or MLX checkpoint.`);
  }
  if (isWhisper(config)) {
    throw new InferenceError("UNSUPPORTED", `${folder} is a speech model. Load it with loadTranscriber.`);
  }
  const [transformerPath, tokenizerPath] = [pathOf("sentence_bert_config"), pathOf("tokenizer_config")];
  const transformer = (await readConfig(transformerPath)) ?? {};
  const tokenizer = (await readConfig(tokenizerPath)) ?? {};
  const settings = (await readConfig(pathOf("config_sentence_transformers"))) ?? {};
  if (tokenizer.truncation_side === "left") throw beyond(tokenizerPath, "truncation on the left");
  if (Object.keys(transformer.processing_kwargs ?? {}).length > 0) throw beyond(transformerPath, "processing_kwargs");
  const stated = countIn(transformer, "max_seq_length", transformerPath);
  const prompts = Object.entries(isRecord(settings.prompts) ? settings.prompts : {});
  return {
    folder,
    modelType: config.model_type,
    head: headOf(config),
    modules: await readModules(folder),
    transformer,
    settings,
    tokenizer,
    templated: isRecord(transformer.modality_config) && "message" in transformer.modality_config,
    maxTokens: stated < Infinity ? stated : countIn(tokenizer, "model_max_length", tokenizerPath),
    prompts: new Map(prompts.filter((entry): entry is [string, string] => typeof entry[1] === "string")),
  };
}
