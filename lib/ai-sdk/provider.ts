import { invalid } from "../checks.js";
import {
  type Embedder,
  type EmbedderOptions,
  InferenceError,
  type LoadOptions,
  loadEmbedder,
  loadModel,
  loadReranker,
  loadTranscriber,
  type Model,
  type ModelOptions,
  type Reranker,
  type Resource,
  type Source,
  type Transcriber,
} from "../index.js";
import { checkLoadOptions, checkModelOptions } from "../model/load-options.js";
import { checkEmbedderOptions } from "../retrieval/embedder.js";
import { languageModel } from "./language.js";
import { type Handle, type Loader, Pool } from "./pool.js";
import { embeddingModel, rerankingModel } from "./retrieval.js";
import type { EmbeddingModelV4, LanguageModelV4, ProviderV4, RerankingModelV4, TranscriptionModelV4 } from "./spec.js";
import { transcriptionModel } from "./transcription.js";

/** A load has no signal of its own: it is cancelled once every call that waits for it has been aborted. */
export type Lazy<Options> = Omit<Options, "signal">;

/**
 * A source is loaded by the first call that needs it, once for each set of options. A model that is already loaded takes
 * no options, and `dispose` leaves it alone.
 */
export interface MlxProvider extends ProviderV4, Resource {
  /** Short for `languageModel`. */
  (model: Source | Model, options?: Lazy<ModelOptions>): LanguageModelV4;
  languageModel(model: Source | Model, options?: Lazy<ModelOptions>): LanguageModelV4;
  embeddingModel(model: Source | Embedder, options?: Lazy<EmbedderOptions>): EmbeddingModelV4;
  rerankingModel(model: Source | Reranker, options?: Lazy<LoadOptions>): RerankingModelV4;
  transcriptionModel(model: Source | Transcriber, options?: Lazy<LoadOptions>): TranscriptionModelV4;
}

type OptionCheck<Options> = (options: unknown, owner: string) => Options;

interface Kind<T, Options> {
  load: Loader<T, Options>;
  check: OptionCheck<Options>;
  /** Tells a loaded one from the other kinds. */
  method: keyof T;
}

function checkLazy<O extends LoadOptions>(check: OptionCheck<O>, options: unknown, owner: string): O {
  const checked = check(options, owner);
  if (!checked.signal) return checked;
  throw new InferenceError("INVALID_ARGUMENT", `${owner} has no option "signal". Pass abortSignal to each call.`);
}

/** A provider for the Vercel AI SDK. `defaults` apply to every model that it loads. */
export function createMlx(defaults?: Lazy<LoadOptions>): MlxProvider {
  const shared = checkLazy(checkLoadOptions, defaults, "createMlx");
  const pool = new Pool();

  const factory =
    <T extends Resource & { info: object }, O extends LoadOptions, Result>(
      owner: string,
      { load, check, method }: Kind<T, O>,
      adapt: (handle: Handle<T>) => Result,
    ) =>
    (model: Source | T, given?: unknown): Result => {
      const options = checkLazy(check, given, owner);
      if (typeof model === "string") return adapt(pool.lazy(load, model, { ...shared, ...options }));
      if (typeof model?.[method] !== "function") {
        throw invalid(`The model of ${owner}`, `a hub id, a folder or what ${load.name} resolves to`, model);
      }
      if (Object.keys(options).length > 0) {
        throw new InferenceError("INVALID_ARGUMENT", `This model is loaded already. Give its options to ${load.name}.`);
      }
      return adapt(pool.borrow("modelType" in model.info ? String(model.info.modelType) : "whisper", model));
    };

  const language = factory(
    "languageModel",
    { load: loadModel, check: checkModelOptions as OptionCheck<ModelOptions>, method: "generate" },
    languageModel,
  );
  return Object.assign(language, {
    specificationVersion: "v4" as const,
    languageModel: language,
    embeddingModel: factory(
      "embeddingModel",
      { load: loadEmbedder, check: checkEmbedderOptions as OptionCheck<EmbedderOptions>, method: "embed" },
      embeddingModel,
    ),
    rerankingModel: factory(
      "rerankingModel",
      { load: loadReranker, check: checkLoadOptions, method: "rerank" },
      rerankingModel,
    ),
    transcriptionModel: factory(
      "transcriptionModel",
      { load: loadTranscriber, check: checkLoadOptions, method: "transcribe" },
      transcriptionModel,
    ),
    imageModel(): never {
      throw new InferenceError("UNSUPPORTED", "mlx-inference has no image models. Use another provider for them.");
    },
    dispose: () => pool.dispose(),
    [Symbol.asyncDispose]: () => pool.dispose(),
  });
}
