import type { Adapter, GenerateOptions, Model, ModelOptions } from "../index.js";
import { KV_ENCODINGS, KV_LAYOUTS } from "../model/cache-options.js";
import { pick, UsageError, type Values } from "./command.js";
import { choice, hubFlags, integer, loadFlags, size, text, toggle } from "./flags.js";
import { withProgress } from "./progress-bar.js";

/** Those that decide how much memory a model needs. */
export const sizingFlags = {
  contextLength: integer("Tokens of prompt and reply together"),
  kvEncoding: choice([...KV_ENCODINGS], "How the cache stores keys and values"),
  kvLayout: choice([...KV_LAYOUTS], "How the cache is laid out"),
  expertCache: size("Keep only this much of a mixture's experts in memory, and read the others from disk"),
  expertDir: text("folder", "Where --quantize writes those experts"),
  draft: text("drafter", "Guess tokens ahead with ngram, mtp, a smaller model or a drafter; or off"),
  ...loadFlags,
};

export const modelFlags = {
  prefixDir: text("folder", "Keep computed prompts here, for later runs"),
  prefixDiskLimit: size("The most that this folder may hold"),
  prefixMemoryLimit: size("The most memory for computed prompts"),
  noPrefixCache: toggle("Compute every prompt from its start"),
  ...sizingFlags,
};

function draftOption(draft: string | undefined): ModelOptions["draft"] {
  if (draft === undefined || draft === "ngram" || draft === "mtp") return draft;
  return draft !== "off" && { source: draft };
}

export function modelOptions(values: Values<typeof modelFlags>): ModelOptions {
  const prefixCache = {
    dir: values.prefixDir,
    maxDiskBytes: values.prefixDiskLimit,
    maxBytes: values.prefixMemoryLimit,
  };
  if (values.noPrefixCache && Object.values(prefixCache).some((value) => value !== undefined)) {
    throw new UsageError("--no-prefix-cache turns off what the other --prefix flags set. Leave one out.");
  }
  if (prefixCache.maxDiskBytes !== undefined && prefixCache.dir === undefined) {
    throw new UsageError("--prefix-disk-limit needs --prefix-dir.");
  }
  const { expertCache: cacheBytes, expertDir: dir } = values;
  if (dir !== undefined && (cacheBytes === undefined || !values.quantize)) {
    throw new UsageError("--expert-dir needs --expert-cache and --quantize.");
  }
  return {
    ...pick(values, loadFlags),
    contextLength: values.contextLength,
    kvCache: { encoding: values.kvEncoding, layout: values.kvLayout },
    prefixCache: !values.noPrefixCache && prefixCache,
    experts: cacheBytes === undefined ? undefined : { cacheBytes, dir },
    draft: draftOption(values.draft),
  };
}

export const adapterFlags = {
  adapter: text("source", "Apply this LoRA adapter: a folder or a Hugging Face id"),
};

export async function adapterOption(
  model: Model,
  values: Values<typeof adapterFlags & typeof hubFlags>,
  signal: AbortSignal,
): Promise<Adapter | undefined> {
  const source = values.adapter;
  if (source === undefined) return undefined;
  return withProgress((onProgress) => model.loadAdapter(source, { ...pick(values, hubFlags), onProgress, signal }));
}

export const reasoningFlags = {
  reasoning: choice(["on", "off", "low", "medium", "high"], "Whether a thinking model reasons, or with what effort"),
  reasoningTokens: integer("End the reasoning after this many tokens"),
};

export function reasoningOption(values: Values<typeof reasoningFlags>): GenerateOptions["reasoning"] {
  const { reasoning, reasoningTokens: maxTokens } = values;
  if (reasoning === "off" && maxTokens !== undefined) {
    throw new UsageError("--reasoning off leaves nothing for --reasoning-tokens to limit. Leave one out.");
  }
  if (reasoning === "off") return false;
  if (reasoning === undefined && maxTokens === undefined) return undefined;
  return { maxTokens, effort: reasoning === "on" ? undefined : reasoning };
}
