import { CACHE_BYTES } from "./limits.js";
import { type Prepared, sizeOf } from "./prepare.js";

/** The media that were used last. The very last stays even if it alone is over the limit. */
export class Recent {
  /** From the least recently used on. */
  readonly #entries = new Map<string, Prepared>();
  #bytes = 0;

  get(key: string): Prepared | undefined {
    const found = this.#entries.get(key);
    if (found && this.#entries.delete(key)) this.#entries.set(key, found);
    return found;
  }

  /** The key is new. */
  add(key: string, prepared: Prepared): void {
    this.#bytes += sizeOf(prepared);
    for (const [oldKey, old] of this.#entries) {
      if (this.#bytes <= CACHE_BYTES) break;
      this.#entries.delete(oldKey);
      this.#bytes -= sizeOf(old);
    }
    this.#entries.set(key, prepared);
  }

  clear(): void {
    this.#entries.clear();
    this.#bytes = 0;
  }
}
