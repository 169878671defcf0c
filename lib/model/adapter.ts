import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { abortable } from "../abort.js";
import type { Handle } from "../addon/handles.js";
import { type Check, checkOptions, invalid } from "../checks.js";
import { disposed, InferenceError, messageOf } from "../errors.js";
import { resolveAdapter } from "../hub/adapter.js";
import { hubRules, type Source } from "../hub/index.js";
import { selectAdapter } from "../hub/selection.js";
import { release, runJob } from "../native.js";
import type { Loaded } from "./loaded.js";
import type { Resource } from "./resource.js";

/** LoRA weights for one model. They apply only to the calls that pass them as `adapter`. */
export interface Adapter extends Resource {
  /** As given to `loadAdapter`. */
  readonly source: Source;
}

/** What a call needs of its adapter. */
export interface Mounted {
  model: Loaded;
  handle: Handle<"adapter">;
  /** A hash of its files, which stays the same if they move. */
  identity: string;
  /** Aborts, with DISPOSED, when the adapter is disposed of. */
  lifetime: AbortSignal;
}

const mounts = new WeakMap<object, Mounted>();

export const checkAdapter: Check<Mounted> = (value, name) => {
  const mounted = mounts.get(value as object);
  if (!mounted) throw invalid(name, "the result of loadAdapter", value);
  return mounted;
};

export function checkOwner(adapter: Mounted | undefined, model: Loaded): void {
  if (!adapter || adapter.model === model) return;
  throw new InferenceError("INVALID_ARGUMENT", "The adapter belongs to another model. Load it with this one.");
}

async function unmount(model: Loaded, handle: Handle<"adapter">): Promise<void> {
  try {
    model.lifetime.throwIfAborted();
    await runJob((addon, address) => addon.disposeAdapter(...address, model.native.handle, handle));
  } catch (error) {
    // A model frees its adapters with itself.
    if (!model.lifetime.aborted) throw error;
  } finally {
    release(handle);
  }
}

class ModelAdapter implements Adapter {
  readonly source: Source;
  readonly #lifetime = new AbortController();
  readonly #unmount: () => Promise<void>;
  #disposal: Promise<void> | undefined;

  constructor(source: Source, parts: Omit<Mounted, "lifetime">) {
    this.source = source;
    this.#unmount = () => unmount(parts.model, parts.handle);
    mounts.set(this, { ...parts, lifetime: this.#lifetime.signal });
  }

  dispose(): Promise<void> {
    this.#lifetime.abort(disposed("adapter"));
    this.#disposal ??= this.#unmount();
    return this.#disposal;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }
}

async function hashFiles(folder: string, signal: AbortSignal): Promise<string> {
  const hash = createHash("sha256");
  try {
    for (const name of selectAdapter(await readdir(folder)) ?? []) {
      for await (const chunk of createReadStream(join(folder, name), { signal })) hash.update(chunk);
    }
  } catch (cause) {
    const message = `Cannot read the adapter in ${folder} (${messageOf(cause)}). Check its files, and load it again.`;
    throw new InferenceError("IO_FAILED", message, { cause });
  }
  return hash.digest("hex");
}

export async function loadAdapter(model: Loaded, source: Source, given: unknown): Promise<Adapter> {
  const options = checkOptions(given, hubRules, "loadAdapter");
  return abortable([options.signal, model.lifetime], async (signal) => {
    const folder = await resolveAdapter(source, { ...options, signal });
    const { handle, bytes } = await runJob<{ handle: Handle<"adapter">; bytes: number }>(
      (addon, address) => addon.loadAdapter(...address, model.native.handle, folder),
      { signal, discard: (late) => unmount(model, late.handle).catch(() => {}) },
    );
    try {
      const identity = await hashFiles(folder, signal);
      options.onProgress?.({ phase: "load", loadedBytes: bytes, totalBytes: bytes });
      signal.throwIfAborted();
      return new ModelAdapter(source, { model, handle, identity });
    } catch (error) {
      await unmount(model, handle);
      throw error;
    }
  });
}
