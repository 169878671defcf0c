import { abortable } from "../abort.js";
import type { Addon } from "../addon/functions.js";
import type { GenerationSpec } from "../addon/generation.js";
import type { Address, Handle } from "../addon/handles.js";
import type { Format } from "../grammar/index.js";
import type { Engine } from "../native.js";
import type { Codec } from "../text/index.js";

type Prefix = [...Address, Handle<"vocabulary">];

/** Compiles grammars and banned strings for one model. Its vocabulary is indexed when the first one is needed. */
export class Grammars {
  #vocabulary: Promise<Handle<"vocabulary">> | undefined;
  readonly #release = (handle: Handle<string>) => this.engine.release(handle);

  constructor(
    private readonly engine: Engine,
    private readonly codec: Codec,
    private readonly size: number,
    private readonly lifetime: AbortSignal,
  ) {}

  /** All calls share the work, so `signal` only ends the wait. */
  vocabulary(signal: AbortSignal): Promise<Handle<"vocabulary">> {
    return abortable([signal], () => {
      this.#vocabulary ??= this.engine
        .runJob<Handle<"vocabulary">>(
          (addon, address) => addon.openVocabulary(...address, { ...this.codec.vocabulary(), size: this.size }),
          { signal: this.lifetime, discard: this.#release },
        )
        .catch((error: unknown) => {
          this.#vocabulary = undefined;
          throw error;
        });
      return this.#vocabulary;
    });
  }

  /** The handles last until `work` has ended. */
  async use<T>(
    { format, banned }: { format: Format | undefined; banned: readonly string[] },
    signal: AbortSignal,
    work: (rules: Pick<GenerationSpec, "compiledGrammar" | "bannedText">) => Promise<T>,
  ): Promise<T> {
    const held: Handle<string>[] = [];
    const prepare = async <Kind extends string>(start: (addon: Addon, ...args: Prefix) => void) => {
      const vocabulary = await this.vocabulary(signal);
      const options = { signal, discard: this.#release };
      const handle = await this.engine.runJob<Handle<Kind>>(
        (addon, address) => start(addon, ...address, vocabulary),
        options,
      );
      held.push(handle);
      return handle;
    };
    try {
      const tag = format && JSON.stringify({ type: "structural_tag", format });
      return await work({
        compiledGrammar: tag ? await prepare((addon, ...args) => addon.compileGrammar(...args, tag)) : undefined,
        bannedText: banned.length > 0 ? await prepare((addon, ...args) => addon.banText(...args, banned)) : undefined,
      });
    } finally {
      for (const handle of held) this.#release(handle);
    }
  }

  /** Follows the end of `lifetime`. */
  async dispose(): Promise<void> {
    await this.#vocabulary?.then(this.#release, () => {});
    this.#vocabulary = undefined;
  }
}
