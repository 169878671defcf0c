import { onAbort } from "./abort.js";

/** Lets a bounded amount of work run at once, in order of arrival. */
export class Slots {
  readonly #waiting = new Set<{ count: number; admit(): void }>();
  #free: number;

  constructor(capacity: number) {
    this.#free = capacity;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** `count` is at most the capacity. */
  async hold<T>(count: number, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const admit = () => {
        unwatch();
        resolve();
      };
      const waiter = { count, admit };
      const unwatch = onAbort(signal, () => {
        this.#waiting.delete(waiter);
        reject(signal.reason);
        this.#admit();
      });
      this.#waiting.add(waiter);
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#free += count;
      this.#admit();
    }
  }

  #admit(): void {
    for (const waiter of this.#waiting) {
      if (waiter.count > this.#free) return;
      this.#free -= waiter.count;
      this.#waiting.delete(waiter);
      waiter.admit();
    }
  }
}
