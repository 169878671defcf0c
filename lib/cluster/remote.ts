// In the app: the engine of a model whose rank 0 is a child process.

import { onAbort } from "../abort.js";
import type { Addon } from "../addon/functions.js";
import type { Address, Handle } from "../addon/handles.js";
import type { LoadSpec, NativeModel, NativeStats } from "../addon/loading.js";
import { isRecord } from "../checks.js";
import { disposed, InferenceError } from "../errors.js";
import { locate, pathOf } from "../hub/source.js";
import type { checkModelOptions } from "../model/load-options.js";
import type { Engine, JobOptions } from "../native.js";
import { writeValues } from "../tensor/values.js";
import { type FromLeader, LOAD_ID, type RemoteHandle, type ToLeader } from "./messages.js";
import type { ClusterSettings } from "./options.js";
import { RankProcess } from "./rank-process.js";
import { nativeFields } from "./spec-fields.js";

const REPLIES: (keyof Addon)[] = ["generate", "searchBeams"];
const JOBS: (keyof Addon)[] = [
  ...REPLIES,
  "score",
  "forward",
  "forkSession",
  "saveSession",
  "loadSession",
  "openVocabulary",
  "compileGrammar",
  "banText",
];

interface Pending {
  progress(payload: unknown): void;
  resolve(payload: unknown): void;
  reject(error: unknown): void;
}

const isHandle = (value: unknown): value is RemoteHandle => isRecord(value) && "remoteHandle" in value;

class RemoteEngine implements Engine {
  readonly #process: RankProcess<FromLeader, ToLeader>;
  readonly #pending = new Map<number, Pending>();
  /** As with a native handle, the collector frees what was not disposed of. */
  readonly #collected = new FinalizationRegistry<number>((remoteHandle) => this.release({ remoteHandle }));
  readonly #addon: Addon;
  #model: number | undefined;
  #stats: NativeStats | undefined;
  #failure: InferenceError | undefined;
  #lastId = LOAD_ID - 1;
  #lastSession = 0;

  constructor() {
    this.#process = new RankProcess(
      (message) => this.#receive(message),
      (what) => {
        const message = `The process that runs this machine's share of the model ${what}. Load the model again.`;
        this.#end(new InferenceError("CLUSTER_FAILED", message));
      },
    );
    const job =
      (name: keyof Addon) =>
      (_: unknown, id: number, ...given: unknown[]) => {
        const args = REPLIES.includes(name) ? [given[0], nativeFields(given[1] as object)] : given;
        this.#process.send({ type: "call", id, name, args });
      };
    this.#addon = {
      ...Object.fromEntries(JOBS.map((name) => [name, job(name)])),
      stats: () => this.#stats,
      openSession: () => {
        const session = this.#watched({ remoteHandle: --this.#lastSession });
        this.#process.send({ type: "open", session });
        return session;
      },
    } as unknown as Addon;
  }

  async load(order: Extract<ToLeader, { type: "lead" }>, { signal, onProgress }: JobOptions<never, object>) {
    const unwatch = onAbort(signal, () => this.#end(signal?.reason));
    const progress = (bytes: object) => {
      try {
        onProgress?.(bytes);
      } catch (error) {
        this.#end(error);
      }
    };
    try {
      const model = await this.runJob<NativeModel, object>(() => this.#process.send(order), {
        signal,
        onProgress: progress,
      });
      this.#model = (model.handle as unknown as RemoteHandle).remoteHandle;
      return model;
    } catch (error) {
      await this.dispose();
      throw error;
    } finally {
      unwatch();
    }
  }

  withAddon<T>(use: (addon: Addon) => T): T {
    if (this.#failure) throw this.#failure;
    return use(this.#addon);
  }

  runJob<Result, Progress = never>(
    start: (addon: Addon, address: Address) => void,
    { signal, onProgress, discard }: JobOptions<Result, Progress> = {},
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const id = ++this.#lastId;
      this.withAddon((addon) => start(addon, [undefined as never, id]));
      let stopped: { reason: unknown } | undefined;
      const stop = (reason: unknown) => {
        stopped ??= { reason };
        this.#process.send({ type: "cancel", id });
      };
      const unwatch = onAbort(signal, () => stop(signal?.reason));
      const settle = (outcome: () => void) => {
        unwatch();
        this.#pending.delete(id);
        this.#process.hold(this.#pending.size > 0);
        stopped ? reject(stopped.reason) : outcome();
      };
      this.#process.hold(true);
      this.#pending.set(id, {
        progress(payload) {
          try {
            if (!stopped) onProgress?.(payload as Progress);
          } catch (error) {
            stop(error);
          }
        },
        resolve(payload) {
          if (stopped) discard?.(payload as Result);
          settle(() => resolve(payload as Result));
        },
        reject: (error) => settle(() => reject(error)),
      });
    });
  }

  release(handle: Handle<string> | RemoteHandle): void {
    const { remoteHandle } = handle as RemoteHandle;
    if (remoteHandle === this.#model) void this.dispose();
    else this.#process.send({ type: "release", remoteHandle });
  }

  /** The workers end their ranks when they lose this one. */
  dispose(): Promise<void> {
    this.#end(disposed("model"));
    this.#process.hold(true);
    return this.#process.exited;
  }

  #end(reason: unknown): void {
    void this.#process.kill();
    if (reason instanceof InferenceError) this.#failure ??= reason;
    for (const call of [...this.#pending.values()]) call.reject(reason);
  }

  #watched<T>(payload: T): T {
    const handle = isRecord(payload) && !isHandle(payload) ? payload.handle : payload;
    if (isHandle(handle)) this.#collected.register(handle, handle.remoteHandle);
    return payload;
  }

  #receive(message: FromLeader): void {
    this.#stats = message.stats ?? this.#stats;
    if (message.type === "failed") this.#end(new InferenceError(message.code, message.message));
    if (!("id" in message)) return;
    const call = this.#pending.get(message.id);
    try {
      if (message.type === "error") throw new InferenceError(message.code, message.message);
      if (message.type === "logits") call?.resolve(writeValues(message.values, message.shape, "float32"));
      else if (message.type === "result") call?.resolve(this.#watched(message.payload));
      else call?.progress(message.payload);
    } catch (error) {
      call?.reject(error);
    }
  }
}

export async function loadOnCluster(
  source: string,
  spec: LoadSpec,
  options: ReturnType<typeof checkModelOptions> & { cluster: ClusterSettings },
  signal: AbortSignal,
): Promise<{ native: NativeModel; engine: Engine }> {
  const { cluster, quantize, contextLength, maxConcurrency, kvCache, device } = options;
  const found = await locate(source);
  const job = {
    source: "id" in found ? source : pathOf(found),
    options: { quantize, contextLength, maxConcurrency, kvCache, device },
  };
  const engine = new RemoteEngine();
  const onProgress = (bytes: object) =>
    options.onProgress?.({ phase: "load", ...(bytes as { loadedBytes: number; totalBytes: number }) });
  return { native: await engine.load({ type: "lead", cluster, job, spec }, { signal, onProgress }), engine };
}
