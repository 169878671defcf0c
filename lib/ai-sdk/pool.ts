import { isDeepStrictEqual } from "node:util";
import { abortable } from "../abort.js";
import { InferenceError, type LoadOptions, type Resource, type Source } from "../index.js";

/** A model that may not be loaded yet. */
export interface Handle<T> {
  id: string;
  get(signal: AbortSignal | undefined): Promise<T>;
}

export type Loader<T, Options> = (source: Source, options: Options) => Promise<T>;

interface Entry {
  key: unknown[];
  loading: Promise<Resource>;
  loaded: boolean;
  cancel: AbortController;
  waiting: Set<Pick<LoadOptions, "onProgress">>;
}

/** Loads each source once for each set of options. A load that fails, or that nobody waits for, is forgotten. */
export class Pool {
  readonly #entries = new Set<Entry>();
  readonly #lifetime = new AbortController();
  #disposal: Promise<unknown> | undefined;

  /** For a model that stays its caller's. */
  borrow<T>(id: string, model: T): Handle<T> {
    return { id, get: (signal) => abortable([signal, this.#lifetime.signal], async () => model) };
  }

  lazy<T extends Resource, O extends LoadOptions>(load: Loader<T, O>, source: Source, options: O): Handle<T> {
    const get = async (signal: AbortSignal | undefined) => {
      for (const one of [signal, this.#lifetime.signal]) one?.throwIfAborted();
      const { onProgress, ...settings } = options;
      const key = [load, source, settings];
      const entry =
        [...this.#entries].find((one) => isDeepStrictEqual(one.key, key)) ??
        this.#start(key, (own) => load(source, { ...options, ...own }));
      const waiter = { onProgress };
      entry.waiting.add(waiter);
      try {
        return (await abortable([signal, this.#lifetime.signal], () => entry.loading)) as T;
      } finally {
        entry.waiting.delete(waiter);
        if (!entry.loaded && entry.waiting.size === 0) void this.#drop(entry);
      }
    };
    return { id: source, get };
  }

  async dispose(): Promise<void> {
    this.#lifetime.abort(new InferenceError("DISPOSED", "The provider has been disposed of. Call createMlx again."));
    this.#disposal ??= Promise.all([...this.#entries].map((entry) => this.#drop(entry)));
    await this.#disposal;
  }

  #start(key: unknown[], load: (options: LoadOptions) => Promise<Resource>): Entry {
    const cancel = new AbortController();
    const waiting: Entry["waiting"] = new Set();
    const loading = load({
      signal: cancel.signal,
      onProgress(progress) {
        for (const report of new Set([...waiting].map(({ onProgress }) => onProgress))) report?.(progress);
      },
    }).then((model) => {
      entry.loaded = true;
      return model;
    });
    const entry: Entry = { key, loading, loaded: false, cancel, waiting };
    this.#entries.add(entry);
    return entry;
  }

  async #drop(entry: Entry): Promise<void> {
    this.#entries.delete(entry);
    entry.cancel.abort();
    const model = await entry.loading.catch(() => undefined);
    await model?.dispose();
  }
}
