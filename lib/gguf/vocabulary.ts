import type { AddedToken } from "../text/tokenizer-files.js";
import { damaged, quoted } from "./errors.js";
import type { Metadata } from "./metadata.js";

const [NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED] = [1, 2, 3, 4, 5];
const MAX_TOKENS = 2 ** 20;
const MAX_MERGES = 2 ** 21;
const MAX_ADDED = 20_000;
/** In characters, of any token, and of all the halves that are looked up to find SentencePiece's merges. */
const MAX_TOKEN_LENGTH = 1024;
const MAX_CUTTING = 2e8;

/** Control tokens of the originals, which llama.cpp's converter may mark as text. */
const CONTROLS =
  /^<(\|im_(start|end)\||(start|end)_of_turn|eos|\|"\||\|(turn|channel|tool_(call|response))|(turn|channel|tool_(call|response))\|)>$/;

/** The lists under tokenizer.ggml. */
export class Vocabulary {
  readonly tokens: string[];
  /** As the merges spell them, and without those that only pad the embedding. */
  readonly ids = new Map<string, number>();
  readonly added: (AddedToken & { id: number })[] = [];
  readonly #types: number[];

  /** `space` is how the merges spell one: the converter turns it back in added tokens. */
  constructor(
    private readonly keys: Metadata,
    space: string,
  ) {
    this.tokens = keys.strings("tokens", MAX_TOKENS);
    this.#types = keys.numbers("token_type", this.tokens.length, NORMAL);
    for (const [id, content] of this.tokens.entries()) {
      const type = this.#types[id];
      if (content.length > MAX_TOKEN_LENGTH) throw this.#beyond(`${MAX_TOKEN_LENGTH} characters in a token`);
      if (!content || (type === UNUSED && content === `[PAD${id}]`)) continue;
      const spelling = content.replaceAll(" ", space);
      if (!this.ids.has(spelling)) this.ids.set(spelling, id);
      const special = type === CONTROL || type === UNKNOWN || CONTROLS.test(content);
      if (special || type === USER_DEFINED) this.added.push({ id, content, special });
    }
    if (this.added.length > MAX_ADDED) throw this.#beyond(`${MAX_ADDED} added tokens`);
  }

  /** Undefined if the file names none, or, as some do for none, one past the vocabulary. */
  idOf(role: string): number | undefined {
    const id = this.keys.number(`${role}_token_id`, -1);
    return this.tokens[id] ? id : undefined;
  }

  /** A merge is two tokens with a space between. `tokenizers` aborts the process over some that make no token. */
  listedMerges(): string[] {
    const merges = this.keys.strings("merges", MAX_MERGES);
    const bad = merges.find((merge) => !/^[^ ]+ [^ ]+$/.test(merge) || !this.ids.has(merge.replace(" ", "")));
    if (bad !== undefined) throw damaged(this.keys.path, `the merge ${quoted(bad)} makes no token`);
    return merges;
  }

  /** SentencePiece joins any two neighbours that make a token, the best score first. */
  scoredMerges(): string[] {
    const scores = this.keys.numbers("scores", this.tokens.length, 0);
    const pieces = [...this.ids].filter(([, id]) => this.#types[id] === NORMAL);
    if (pieces.reduce((sum, [piece]) => sum + piece.length ** 2, 0) > MAX_CUTTING) {
      throw this.#beyond(`${MAX_CUTTING} for the sum of its tokens' squared lengths`);
    }
    pieces.sort(([, a], [, b]) => (scores[b] as number) - (scores[a] as number));
    const merges: string[] = [];
    for (const [piece] of pieces) {
      for (let cut = 1; cut < piece.length; cut++) {
        const [left, right] = [piece.slice(0, cut), piece.slice(cut)];
        if (this.ids.has(left) && this.ids.has(right)) merges.push(`${left} ${right}`);
      }
      if (merges.length > MAX_MERGES) throw this.#beyond(`${MAX_MERGES} merges`);
    }
    return merges;
  }

  #beyond(limit: string): Error {
    return damaged(this.keys.path, `its vocabulary is over the limit of ${limit}`);
  }
}
