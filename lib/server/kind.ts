import { join } from "node:path";
import { isWhisper, resolveModel } from "../hub/index.js";
import { download, type HubOptions, type Source } from "../index.js";
import { readConfig, readText } from "../model-files.js";

export const KINDS = ["language", "embedder", "reranker", "transcriber"] as const;
export type ModelKind = (typeof KINDS)[number];

/** Tells a checkpoint's kind from its files, downloading it if it is not in the cache. */
export async function kindOf(source: Source, options: HubOptions): Promise<ModelKind> {
  const { signal, onProgress, token, cacheDir, offline } = options;
  const hub = { signal, onProgress, token, cacheDir, offline };
  const folder = await download(source, { ...hub, offline: true }).catch(() => download(source, hub));
  if ((await resolveModel(folder, hub)).parts.length > 0) return "language";
  const config = (await readConfig(join(folder, "config.json"))) ?? {};
  const modules = (await readText(join(folder, "modules.json"))) ?? "";
  if (isWhisper(config)) return "transcriber";
  if (/\.Pooling"/.test(modules)) return "embedder";
  if (/\.LogitScore"/.test(modules) || /ForSequenceClassification/.test(`${config.architectures}`)) return "reranker";
  return /bert|mpnet/.test(`${config.model_type}`) ? "embedder" : "language";
}
