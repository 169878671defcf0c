import { join } from "node:path";
import { InferenceError } from "../../errors.js";
import type { ByteVocabulary } from "../../text/byte-vocabulary.js";
import { type TableData, TokenTable } from "../../text/decoder.js";
import { TextThread } from "../../text/thread.js";

const PIECES =
  /'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+/gu;

/**
 * Whisper's tokens. Only a short prompt is ever encoded, which does not warrant keeping the `tokenizers` library
 * and its thread in memory.
 */
export class Vocabulary {
  /** Ids below this one are text. */
  readonly end: number;
  /** By name: "translate" for <|translate|>. */
  readonly controls = new Map<string, number>();
  readonly #data: TableData;
  readonly #table: TokenTable;
  /** By their bytes, read as Latin-1. */
  #ids: Map<string, number> | undefined;

  constructor(
    readonly path: string,
    { table, added }: ByteVocabulary,
  ) {
    for (const [spelling, id] of added) {
      if (/^<\|[a-z]+\|>$/.test(spelling) && id >>> 0 === id) this.controls.set(spelling.slice(2, -2), id);
    }
    this.end = this.control("endoftext");
    this.#data = table;
    this.#table = new TokenTable(table);
  }

  /** Later names are older spellings of the first. */
  control(...names: string[]): number {
    const id = names.map((name) => this.controls.get(name)).find((id) => id !== undefined);
    if (id !== undefined) return id;
    throw new InferenceError(
      "INVALID_MODEL",
      `${this.path} has no <|${names[0]}|>. Use a Whisper model's tokenizer.json.`,
    );
  }

  /** Control tokens and timestamps give no text. */
  decode(tokens: ArrayLike<number>): string {
    return this.#table.decode(tokens);
  }

  bytesOf(token: number): Uint8Array {
    return this.#table.bytesOf(token);
  }

  /** Gives text tokens only, whatever the text spells. */
  encode(text: string): number[] {
    this.#ids ??= this.#index();
    const ids = this.#ids;
    return (text.match(PIECES) ?? []).flatMap((piece) => mergeBytes(Buffer.from(piece).toString("latin1"), ids));
  }

  #index(): Map<string, number> {
    const { bytes, offsets } = this.#data;
    const all = Buffer.from(bytes).toString("latin1");
    const ids = new Map<string, number>();
    for (let id = 0; id + 1 < offsets.length; id++) ids.set(all.slice(offsets[id], offsets[id + 1]), id);
    return ids;
  }
}

/** Byte-pair encoding. Whisper numbers its tokens in the order of their merges, so the lowest id merges first. */
function mergeBytes(bytes: string, ids: Map<string, number>): number[] {
  const parts = ids.has(bytes) ? [bytes] : [...bytes];
  const rankAt = (i: number) => (i + 1 < parts.length ? ids.get(`${parts[i]}${parts[i + 1]}`) : undefined) ?? Infinity;
  const ranks = parts.map((_, i) => rankAt(i));
  for (let best = Math.min(...ranks); best < Infinity; best = Math.min(...ranks)) {
    const at = ranks.indexOf(best);
    parts.splice(at, 2, `${parts[at]}${parts[at + 1]}`);
    ranks.splice(at, 2, rankAt(at));
    if (at > 0) ranks[at - 1] = rankAt(at - 1);
  }
  return parts.flatMap((part) => ids.get(part) ?? []);
}

export async function readVocabulary(folder: string): Promise<Vocabulary> {
  const path = join(folder, "tokenizer.json");
  const thread = new TextThread();
  return new Vocabulary(path, await thread.readVocabulary(path).finally(() => thread.close()));
}
