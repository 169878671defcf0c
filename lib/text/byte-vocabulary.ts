import type { TableData } from "./decoder.js";
import { membersOf } from "./json-bytes.js";
import { buildTable } from "./token-bytes.js";
import { addedTokensIn, damaged, readBytes } from "./tokenizer-files.js";

export interface ByteVocabulary {
  /** Without the added tokens, which follow the others. */
  table: TableData;
  /** Added tokens, by spelling. */
  added: Map<string, number>;
}

/** The tokens of a byte-level tokenizer.json, read without the `tokenizers` library. */
export async function readByteVocabulary(path: string): Promise<ByteVocabulary> {
  const json = await readBytes(path);
  try {
    const members = membersOf(json);
    const model = members.get("model");
    if (!model) throw new Error("it has no model");
    const listed = addedTokensIn(JSON.parse(String(members.get("added_tokens") ?? "[]")));
    const added = new Map(listed.map(({ content, id }) => [content, id as number]));
    const ids: Record<string, number> = JSON.parse(String(membersOf(model).get("vocab") ?? null));
    if (!ids) throw new Error("it has no vocabulary");
    const spellings = Object.keys(ids).filter((spelling) => !added.has(spelling));
    spellings.sort((a, b) => (ids[a] as number) - (ids[b] as number));
    if (spellings.some((spelling, id) => ids[spelling] !== id)) throw new Error("its ids are scattered or repeated");
    const tokens = spellings.map((spelling) => ({ spelling }));
    return { table: buildTable([{ type: "ByteLevel" }], tokens), added };
  } catch (cause) {
    throw damaged(path, cause);
  }
}
