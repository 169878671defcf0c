import { randomBytes } from "node:crypto";
import type { Tokenizer } from "tokenizers";
import { InferenceError } from "../errors.js";
import { loadNativePackage } from "../native-package.js";
import { Controls } from "./controls.js";
import { CONTROL, type TableData } from "./decoder.js";
import { buildTable } from "./token-bytes.js";
import { damaged, type TokenizerFiles } from "./tokenizer-files.js";

/** In characters. The library needs over 100 bytes for each, and a piece can be neither cancelled nor left at exit. */
const PIECE = 8192;
/** How much of the text on either side of a cut is taken into account. */
const CONTEXT = 256;
const MAX_UNUSED_IDS = 65_536;

/** Pauses between pieces, and returns the ids. */
export type Pieces<T = Uint32Array> = AsyncGenerator<void, T>;

/** @internal The library's own declarations do not compile, so ours must not lead to them. */
export function loadLibrary(): typeof import("tokenizers") {
  return loadNativePackage("tokenizers", "Reinstall it");
}

/**
 * Text to ids. The library turns a control token's spelling into its id wherever it stands, so it is taught each
 * control token under a random alias instead, and only the spellings that are meant as tokens are swapped for those.
 */
export class Encoder {
  readonly controls: Controls;
  readonly table: TableData;
  readonly #files: Pick<TokenizerFiles, "path" | "prefix">;
  readonly #tokenizer: Tokenizer;
  readonly #secret = randomBytes(12).toString("hex");
  /** The library numbers added tokens in its own way. */
  readonly #realIds = new Map<number, number>();
  readonly #longestToken: number;
  readonly #unknownId: number | null;

  constructor({ path, prefix, core, addedTokens, decoder, unknown }: TokenizerFiles) {
    const { AddedToken, Tokenizer } = loadLibrary();
    this.#files = { path, prefix };
    try {
      this.#tokenizer = Tokenizer.fromString(core);
    } catch (cause) {
      throw damaged(path, cause);
    }
    const tokenizer = this.#tokenizer;
    const count = tokenizer.getVocabSize(false);
    if (count === 0) throw damaged(path, "its vocabulary is empty");
    this.#unknownId = typeof unknown === "string" ? tokenizer.tokenToId(unknown) : unknown;
    const added = addedTokens.flatMap((token) => {
      const id = token.id ?? tokenizer.tokenToId(token.content);
      return id === null ? [] : [{ ...token, id }];
    });
    const byId = new Map(added.map((token) => [token.id, token]));
    const lastAdded = added.reduce((most, { id }) => Math.max(most, id), 0);
    let vocabularyEnd = 0;
    function* tokens() {
      for (let id = 0, found = 0; found < count || id <= lastAdded; id++) {
        if (id - found > added.length + MAX_UNUSED_IDS) throw damaged(path, "its ids are scattered or repeated");
        const spelling = tokenizer.idToToken(id);
        if (spelling !== null) [found, vocabularyEnd] = [found + 1, id + 1];
        const token = byId.get(id);
        yield { spelling: token?.content ?? spelling ?? "", special: token?.special };
      }
    }
    this.table = buildTable(decoder, tokens());
    const size = this.table.kinds.length;
    this.controls = new Controls(added);

    // The library numbers new tokens from the count of the old ones, which gaps in the vocabulary leave too low.
    const fillers = Array.from(
      { length: vocabularyEnd - count },
      (_, i) => new AddedToken(this.#alias(size + i), true),
    );
    const taught = added.map(({ id, content, special, lstrip, rstrip, normalized, single_word }) => {
      const options = { leftStrip: !!lstrip, rightStrip: !!rstrip };
      // An alias must match wherever it stands, or the model would be shown its letters.
      return special
        ? new AddedToken(this.#alias(id), true, { ...options, normalized: false, singleWord: false })
        : new AddedToken(content, false, { ...options, normalized: !!normalized, singleWord: !!single_word });
    });
    tokenizer.addAddedTokens([...fillers, ...taught]);
    for (const { id, content, special } of added) {
      this.#realIds.set(tokenizer.tokenToId(special ? this.#alias(id) : content) as number, id);
    }
    this.#longestToken = this.table.offsets.reduce(
      (most, offset, id, offsets) => Math.max(most, offset - (offsets[id - 1] ?? 0)),
      this.#alias(size).length,
    );
  }

  /** As `encode`, and BOS is added unless the text begins with it. */
  async *encodeWithBos(guarded: string, limit: number): Pieces {
    const ids = yield* this.encode(guarded, limit);
    const { prefix } = this.#files;
    if (prefix.every((id, i) => ids[i] === id)) return ids;
    const whole = new Uint32Array(prefix.length + ids.length);
    whole.set(prefix);
    whole.set(ids, prefix.length);
    return whole;
  }

  /** The spellings that `controls` has hidden in this text stay text. */
  async *encode(guarded: string, limit: number): Pieces {
    const text = this.controls.reveal(this.controls.replace(guarded, (_, id) => this.#alias(id)));
    const ids: number[] = [];
    for (let start = 0; start < text.length; ) {
      const end = await this.#findCut(text, start + PIECE);
      // A short prompt is encoded whole, so that the caller can say by how much it is too long.
      if (end > PIECE && ids.length + (end - start) / this.#longestToken > limit) {
        const message = `The prompt has more than ${limit} tokens, which is all that the context holds.`;
        throw new InferenceError(
          "CONTEXT_OVERFLOW",
          `${message} Shorten it, or load the model with a larger contextLength.`,
        );
      }
      // Encoding the end of the last piece again keeps SentencePiece from taking this one for the start of a text.
      const context = text.slice(Math.max(0, start - CONTEXT), start);
      const skipped = (await this.#run(context)).length;
      const piece = await this.#run(context + text.slice(start, end));
      for (let i = skipped; i < piece.length; i++) this.#append(ids, piece[i] as number);
      start = end;
      if (start < text.length) yield;
    }
    return Uint32Array.from(ids);
  }

  /** The first word's end after `from` at which the tokens before it do not depend on the text after it. */
  async #findCut(text: string, from: number): Promise<number> {
    const wordEnd = /(?<=\S)[\s，。]/g;
    wordEnd.lastIndex = from;
    for (let match = wordEnd.exec(text); match; match = wordEnd.exec(text)) {
      const before = await this.#run(text.slice(match.index - CONTEXT, match.index));
      const around = await this.#run(text.slice(match.index - CONTEXT, match.index + CONTEXT));
      if (before.every((id, i) => around[i] === id)) return match.index;
      wordEnd.lastIndex += CONTEXT + 1;
    }
    return text.length;
  }

  async #run(text: string): Promise<number[]> {
    if (!text) return [];
    try {
      return (await this.#tokenizer.encode(text, null, { addSpecialTokens: false })).getIds();
    } catch (cause) {
      throw damaged(this.#files.path, cause);
    }
  }

  #append(ids: number[], id: number): void {
    const real = this.#realIds.get(id);
    // Some vocabularies can build a control token out of ordinary pieces.
    const forged = real === undefined && this.table.kinds[id] === CONTROL && id !== this.#unknownId;
    if (!forged) ids.push(real ?? id);
    else for (const character of this.#tokenizer.idToToken(id) ?? "") ids.push(...this.#spell(character));
  }

  #spell(character: string): number[] {
    const byteToken = (byte: number) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;
    const id = this.#tokenizer.tokenToId(character);
    if (id !== null) return [id];
    return [...Buffer.from(character)].flatMap((byte) => this.#tokenizer.tokenToId(byteToken(byte)) ?? []);
  }

  #alias(id: number): string {
    return `\ufdd0${this.#secret}${id}\ufdd1`;
  }
}
