import { abortable } from "../abort.js";
import type { Handle } from "../addon.js";
import type { Format } from "../grammar/index.js";
import { release, runJob } from "../native.js";
import type { Codec } from "../text/index.js";

/** Compiles grammars for one model. Its vocabulary is indexed when the first one is needed. */
export class Grammars {
  #vocabulary: Promise<Handle<"vocabulary">> | undefined;

  constructor(
    private readonly codec: Codec,
    private readonly size: number,
    private readonly lifetime: AbortSignal,
  ) {}

  /** All calls share the work, so `signal` only ends the wait. */
  vocabulary(signal: AbortSignal): Promise<Handle<"vocabulary">> {
    return abortable([signal], () => {
      this.#vocabulary ??= runJob<Handle<"vocabulary">>(
        (addon, address) => addon.openVocabulary(...address, { ...this.codec.vocabulary(), size: this.size }),
        { signal: this.lifetime, discard: release },
      ).catch((error: unknown) => {
        this.#vocabulary = undefined;
        throw error;
      });
      return this.#vocabulary;
    });
  }

  /** The handles last until `work` has ended. */
  async use<T>(
    formats: readonly Format[],
    signal: AbortSignal,
    work: (grammars: Handle<"grammar">[]) => Promise<T>,
  ): Promise<T> {
    const grammars: Handle<"grammar">[] = [];
    try {
      for (const format of formats) grammars.push(await this.#compile(format, signal));
      return await work(grammars);
    } finally {
      for (const grammar of grammars) release(grammar);
    }
  }

  async #compile(format: Format, signal: AbortSignal): Promise<Handle<"grammar">> {
    const vocabulary = await this.vocabulary(signal);
    const tag = JSON.stringify({ type: "structural_tag", format });
    return runJob<Handle<"grammar">>((addon, address) => addon.compileGrammar(...address, vocabulary, tag), {
      signal,
      discard: release,
    });
  }

  /** Follows the end of `lifetime`. */
  async dispose(): Promise<void> {
    await this.#vocabulary?.then(release, () => {});
    this.#vocabulary = undefined;
  }
}
