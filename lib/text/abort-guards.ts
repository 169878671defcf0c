// Faults in tokenizer.json to which `tokenizers` responds by aborting the process, and which must be found first.

import { isUtf8 } from "node:buffer";
import { isRecord } from "../checks.js";
import { forEachStringLength, isListOfLists } from "./json-bytes.js";

/** A reviver for JSON.parse. */
export function checkStage(_key: string, stage: unknown): unknown {
  if (!isRecord(stage)) return stage;
  const precompiled = stage.type === "Precompiled" || "precompiled_charsmap" in stage;
  if (precompiled && !isSoundCharsmap(stage.precompiled_charsmap)) throw new Error("bad precompiled_charsmap");
  if (stage.type === "FixedLength" && stage.length === 0) throw new Error("a FixedLength of 0");
  return stage;
}

/** The library builds each merge's result in a buffer as long as the longest token, and cuts a prefix off unseen. */
export function checkMerges(model: Map<string, Buffer>): void {
  const [vocab, merges] = [model.get("vocab"), model.get("merges")];
  if (!vocab || !merges) return;
  if (JSON.parse(String(model.get("continuing_subword_prefix") ?? null))) {
    throw new Error("byte-level and SentencePiece merges have no continuing_subword_prefix");
  }
  let longest = 0;
  forEachStringLength(vocab, (length) => {
    longest = Math.max(longest, length);
  });
  const inPairs = isListOfLists(merges);
  let index = 0;
  let previous = 0;
  forEachStringLength(merges, (length) => {
    const merged = inPairs ? length + (index++ % 2) * previous : length - " ".length;
    if (merged > longest) throw new Error("a merge is longer than any token");
    previous = length;
  });
}

/** A charsmap is base64 of: the trie's size in bytes, a Darts double-array trie, and the strings at its leaves. */
function isSoundCharsmap(encoded: unknown): boolean {
  if (typeof encoded !== "string") return false;
  const blob = Buffer.from(encoded, "base64");
  if (blob.length < 8 || blob.toString("base64") !== encoded) return false;
  const units = blob.readUInt32LE(0) / 4;
  if (!Number.isInteger(units) || units === 0 || 4 + 4 * units > blob.length) return false;
  const strings = blob.subarray(4 + 4 * units);
  if (!isUtf8(strings)) return false;

  const unitAt = (index: number) => blob.readUInt32LE(4 + 4 * index);
  const offsetOf = (unit: number) => (unit >>> 10) << ((unit & 0x200) >>> 6);
  const nodes = new Set([offsetOf(unitAt(0))]);
  for (const node of nodes) {
    for (let label = 1; label < 256; label++) {
      if ((node ^ label) >= units) return false;
      const unit = unitAt(node ^ label);
      if ((unit & 0x800000ff) !== label) continue;
      const child = node ^ label ^ offsetOf(unit);
      if (child >= units) return false;
      nodes.add(child);
      if (!(unit & 0x100)) continue;
      const start = unitAt(child) & 0x7fffffff;
      if (start > strings.length || ((strings[start] ?? 0) & 0xc0) === 0x80) return false;
    }
  }
  return true;
}
