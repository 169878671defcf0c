import { abortable } from "../abort.js";
import { abortSignal, type Check, invalid, isRecord, nonEmptyString, oneOf } from "../checks.js";
import {
  type Embedder,
  type EmbedderOptions,
  loadEmbedder,
  loadModel,
  loadReranker,
  loadTranscriber,
  type Model,
  type ModelOptions,
  type Reranker,
  type Source,
  type Transcriber,
} from "../index.js";
import { KINDS, kindOf, type ModelKind } from "./kind.js";

export type { ModelKind };

export interface Kinds {
  language: Model;
  embedder: Embedder;
  reranker: Reranker;
  transcriber: Transcriber;
}

/** The other options go to the loader of its kind. */
export interface ModelSource extends ModelOptions, EmbedderOptions {
  source: Source;
  /** Default: as its files say. */
  kind?: ModelKind | undefined;
}

/** The server loads a source, and disposes of it when it closes. A model that you loaded stays yours. */
export type ServedModel = Source | ModelSource | Model | Embedder | Reranker | Transcriber;

export interface Entry {
  kind: ModelKind;
  model: Kinds[ModelKind];
  /** Whether the server loaded it. */
  owned: boolean;
}

const LOADERS = { language: loadModel, embedder: loadEmbedder, reranker: loadReranker, transcriber: loadTranscriber };
const METHODS = { language: "generate", embedder: "embed", reranker: "rerank", transcriber: "transcribe" };

function checkModel(value: unknown, name: string): Entry | ModelSource {
  if (typeof value === "string") return { source: nonEmptyString(value, name) };
  const fields = isRecord(value) ? value : {};
  const kind = KINDS.find((kind) => typeof fields[METHODS[kind]] === "function");
  if (kind) return { kind, model: value as Entry["model"], owned: false };
  if (fields.source === undefined) throw invalid(name, "a source, { source, ...options } or a loaded model", value);
  if (fields.kind !== undefined) oneOf(...KINDS)(fields.kind, `${name}.kind`);
  if (fields.signal !== undefined) abortSignal(fields.signal, `${name}.signal`);
  return { ...fields, source: nonEmptyString(fields.source, `${name}.source`) };
}

export const checkModels: Check<Map<string, Entry | ModelSource>> = (value, name) => {
  const entries = isRecord(value) ? Object.entries(value) : [];
  if (entries.length === 0 || "dispose" in (value as object) || entries.some(([key]) => !key)) {
    throw invalid(name, "an object that holds at least one model, each under its name", value);
  }
  return new Map(entries.map(([key, item]) => [key, checkModel(item, `${name}[${JSON.stringify(key)}]`)]));
};

export async function disposeOwned(models: Map<string, Entry>): Promise<void> {
  await Promise.all([...models.values()].map(({ model, owned }) => owned && model.dispose()));
}

function load({ source, kind: given, ...options }: ModelSource, outer: AbortSignal | undefined): Promise<Entry> {
  return abortable([outer, options.signal], async (signal) => {
    const kind = given ?? (await kindOf(source, { ...options, signal }));
    return { kind, model: await LOADERS[kind](source, { ...options, signal }), owned: true };
  });
}

/** One at a time, so that each sizes itself to the memory that is left. If one fails, none is kept. */
export async function loadAll(wanted: Map<string, Entry | ModelSource>, signal: AbortSignal | undefined) {
  const models = new Map<string, Entry>();
  try {
    for (const [name, item] of wanted) models.set(name, "source" in item ? await load(item, signal) : item);
    signal?.throwIfAborted();
    return models;
  } catch (error) {
    await disposeOwned(models);
    throw error;
  }
}
