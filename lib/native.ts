import { isMainThread } from "node:worker_threads";
import { onAbort } from "./abort.js";
import type { Addon } from "./addon/functions.js";
import type { Address, Handle } from "./addon/handles.js";
import { type ErrorCode, InferenceError, messageOf } from "./errors.js";
import { loadAddon } from "./native-load.js";

const PROGRESS = 0;
const DONE = 1;

const receivers = new Map<number, (kind: number, payload: unknown) => void>();
let loaded: Addon | undefined;
let opened: Handle<"channel"> | undefined;
let lastId = 0;

/**
 * Loads it at first use and not at import, so that an app can fall back where it does not load. Call this before a
 * download that would be of no use without it.
 */
export function requireAddon(): Addon {
  if (loaded) return loaded;
  const addon = loadAddon();
  // Not with the "exit" event, which never reaches the copy of `process` that Jest hands to a test.
  if (isMainThread) addon.adoptMainThread();
  loaded = addon;
  return addon;
}

// As the channel's async resource, it tells Jest's search for open handles whether the channel holds the event loop.
const receive = Object.assign((id: number, kind: number, payload: unknown) => receivers.get(id)?.(kind, payload), {
  hasRef: () => receivers.size > 0,
});

function connect(): { addon: Addon; channel: Handle<"channel"> } {
  const addon = requireAddon();
  opened ??= addon.connect(receive);
  return { addon, channel: opened };
}

function toError(thrown: unknown): InferenceError {
  if (thrown instanceof InferenceError) return thrown;
  const { code = "INTERNAL" } = thrown as { code?: ErrorCode };
  return new InferenceError(code, messageOf(thrown));
}

/** A call that returns at once. */
export function withAddon<T>(use: (addon: Addon) => T): T {
  try {
    return use(requireAddon());
  } catch (thrown) {
    throw toError(thrown);
  }
}

export function release(handle: Handle<string>): void {
  withAddon((addon) => addon.release(handle));
}

export interface JobOptions<Result, Progress> {
  /** Asks the job to stop. The result then rejects with the signal's reason, once it has. */
  signal?: AbortSignal;
  /** If this throws, the job is stopped and the result rejects with that error. */
  onProgress?(progress: Progress): void;
  /** Frees a result that came although the job had been asked to stop. */
  discard?(result: Result): void;
}

/** A job on the engine thread. It keeps the event loop alive until it has ended. */
export function runJob<Result, Progress = never>(
  start: (addon: Addon, address: Address) => void,
  { signal, onProgress, discard }: JobOptions<Result, Progress> = {},
): Promise<Result> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const { addon, channel } = connect();
    lastId = (lastId + 1) >>> 0;
    const id = lastId;
    withAddon(() => start(addon, [channel, id]));

    let stopped: { reason: unknown } | undefined;
    const stop = (reason: unknown) => {
      stopped ??= { reason };
      addon.cancel(channel, id);
    };
    const unwatch = onAbort(signal, () => stop(signal?.reason));
    if (receivers.size === 0) addon.keepAlive(channel, true);
    receivers.set(id, (kind, payload) => {
      if (kind === PROGRESS) {
        try {
          if (!stopped) onProgress?.(payload as Progress);
        } catch (error) {
          stop(error);
        }
        return;
      }
      unwatch();
      const warning = addon.takeWarning();
      if (warning) process.emitWarning(warning, { code: "MLX_INFERENCE_KERNEL" });
      receivers.delete(id);
      if (receivers.size === 0) addon.keepAlive(channel, false);
      if (stopped && kind === DONE) discard?.(payload as Result);
      if (stopped) reject(stopped.reason);
      else if (kind === DONE) resolve(payload as Result);
      else reject(toError(payload));
    });
  });
}

/** Where a language model's jobs run: in this process, or in rank 0 of a cluster. */
export interface Engine {
  runJob: typeof runJob;
  withAddon: typeof withAddon;
  release: typeof release;
  /** Fails the model's calls, and frees it. */
  dispose(model: Handle<"model">): Promise<void>;
}

export const ownEngine: Engine = {
  runJob,
  withAddon,
  release,
  dispose: (model) => runJob((addon, address) => addon.disposeModel(...address, model)),
};
