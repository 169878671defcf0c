import { join } from "node:path";
import { InferenceError } from "../../errors.js";
import { TokenTable } from "../../text/decoder.js";
import { membersOf } from "../../text/json-bytes.js";
import { buildTable } from "../../text/token-bytes.js";
import { type AddedToken, damaged, readBytes } from "../../text/tokenizer-files.js";

const PIECES =
  /'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+/gu;

/**
 * Whisper's tokens. Only a short prompt is ever encoded, which does not warrant the `tokenizers` library and its thread:
 * they would take more memory than a small model's weights.
 */
export class Vocabulary {
  /** Ids below this one are text. */
  readonly end: number;
  readonly #table: TokenTable;
  /** By their bytes, read as Latin-1. */
  #ids: Map<string, number> | undefined;

  constructor(
    readonly path: string,
    ids: Record<string, number>,
    /** By name: "translate" for <|translate|>. */
    readonly controls: ReadonlyMap<string, number>,
  ) {
    this.end = this.control("endoftext");
    const spellings: string[] = [];
    for (const spelling in ids) spellings[ids[spelling] as number] = spelling;
    if (spellings.length < this.end) throw damaged(path, "its vocabulary is incomplete");
    const tokens = Array.from({ length: this.end }, (_, id) => ({ spelling: spellings[id] ?? "" }));
    this.#table = new TokenTable(buildTable([{ type: "ByteLevel" }], tokens));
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
    const latin1 = (bytes: Uint8Array) => String.fromCharCode(...bytes);
    this.#ids ??= new Map(Array.from({ length: this.end }, (_, id) => [latin1(this.bytesOf(id)), id]));
    const ids = this.#ids;
    return (text.match(PIECES) ?? []).flatMap((piece) => mergeBytes(latin1(Buffer.from(piece)), ids));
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
  const json = await readBytes(path);
  try {
    const members = membersOf(json);
    const model = members.get("model");
    if (!model) throw new Error("it has no model");
    const ids: Record<string, number> = JSON.parse(String(membersOf(model).get("vocab") ?? "{}"));
    const controls = new Map<string, number>();
    for (const { content, id } of JSON.parse(String(members.get("added_tokens") ?? "[]")) as AddedToken[]) {
      const name = /^<\|([a-z]+)\|>$/.exec(content)?.[1];
      if (name && Number.isInteger(id)) controls.set(name, id as number);
    }
    return new Vocabulary(path, ids, controls);
  } catch (cause) {
    throw cause instanceof InferenceError ? cause : damaged(path, cause);
  }
}
