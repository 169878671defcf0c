import type { NativeStats } from "../addon/loading.js";

export interface ModelStats {
  /** Calls in the running batch. */
  activeRequests: number;
  /** The other calls that have started and not ended: they wait for the tokenizer, a place in the batch, or memory. */
  queuedRequests: number;
  /** What counts towards `memoryLimit`. */
  memoryBytes: number;
  /** The part of it that the prefix cache holds. */
  prefixCacheBytes: number;
}

/** Counts the calls that their callers still wait for. The engine learns of a start or an abort a little later. */
export class Calls {
  #count = 0;

  track<T>(call: Promise<T>): Promise<T> {
    this.#count++;
    return call.finally(() => this.#count--);
  }

  stats({ activeRequests, memoryBytes, prefixCacheBytes }: NativeStats): ModelStats {
    const active = Math.min(activeRequests, this.#count);
    return { activeRequests: active, queuedRequests: this.#count - active, memoryBytes, prefixCacheBytes };
  }
}
