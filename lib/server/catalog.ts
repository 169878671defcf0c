import { onAbort } from "../abort.js";
import { ApiError } from "./errors.js";
import type { ModelKind } from "./kind.js";
import type { Entry, Kinds } from "./models.js";

const NOUNS = {
  language: "a language model",
  embedder: "an embedding model",
  reranker: "a reranker",
  transcriber: "a speech model",
};

/** The served models, and how busy each is. A name from a request is only ever a key here. */
export class Catalog {
  /** Set once all have loaded. */
  models: Map<string, Entry> | undefined;
  /** By model, since one may have several names. */
  readonly #requests = new Map<object, number>();
  readonly #created = Math.floor(Date.now() / 1000);

  constructor(private readonly maxRequests: number) {}

  ready(): Map<string, Entry> {
    if (this.models) return this.models;
    throw new ApiError(503, "loading", "The models are still loading. Try again shortly.");
  }

  describe(id: string) {
    return { id, object: "model", created: this.#created, owned_by: "mlx-inference", kind: this.#find(id).kind };
  }

  /** Holds a place until `signal` aborts. The name may be left out if only one model is of that kind. */
  take<Kind extends ModelKind>(kind: Kind, given: string | undefined, signal: AbortSignal) {
    signal.throwIfAborted();
    const name = given ?? this.#sole(kind);
    const { model, kind: actual } = this.#find(name);
    if (actual !== kind) {
      throw new ApiError(
        400,
        "wrong_model",
        `"${name}" is ${NOUNS[actual]}, but this route needs ${NOUNS[kind]}.`,
        "model",
      );
    }
    const count = () => this.#requests.get(model) ?? 0;
    if (count() >= this.maxRequests) {
      throw new ApiError(429, "queue_full", `"${name}" has ${count()} requests running or waiting. Try again later.`);
    }
    this.#requests.set(model, count() + 1);
    onAbort(signal, () => this.#requests.set(model, count() - 1));
    return { name, model: model as Kinds[Kind] };
  }

  #sole(kind: ModelKind): string {
    const [name, ...others] = [...this.ready()].flatMap(([name, entry]) => (entry.kind === kind ? [name] : []));
    if (name === undefined) throw new ApiError(404, "model_not_found", `This server lacks ${NOUNS[kind]}.`, "model");
    if (others.length === 0) return name;
    const message = `model is required, since several would do: ${[name, ...others].join(", ")}.`;
    throw new ApiError(400, "missing_required_parameter", message, "model");
  }

  #find(name: string): Entry {
    const entry = this.ready().get(name);
    if (entry) return entry;
    const message = `There is no model "${name.slice(0, 200)}" here. This server has: ${[...this.ready().keys()].join(", ")}.`;
    throw new ApiError(404, "model_not_found", message, "model");
  }
}
