// Faults in tokenizer.json to which `tokenizers` responds by aborting the process, and which must be found first.

import { isUtf8 } from "node:buffer";
import { isRecord } from "../checks.js";

/** A reviver for JSON.parse. */
export function checkStage(_key: string, stage: unknown): unknown {
  if (!isRecord(stage)) return stage;
  const precompiled = stage.type === "Precompiled" || "precompiled_charsmap" in stage;
  if (precompiled && !isSoundCharsmap(stage.precompiled_charsmap)) throw new Error("bad precompiled_charsmap");
  if (stage.type === "FixedLength" && stage.length === 0) throw new Error("a FixedLength of 0");
  return stage;
}

/** The library builds each merge's result in a buffer as long as the longest token. Takes the unparsed members. */
export function checkMerges(model: Map<string, string>): void {
  const merges = model.get("merges");
  if (merges === undefined) return;
  const prefix: string = JSON.parse(model.get("continuing_subword_prefix") ?? "null") ?? "";
  let longest = 0;
  for (const token of stringsOf(model.get("vocab") ?? "")) longest = Math.max(longest, Buffer.byteLength(token));

  const inPairs = /^\s*\[\s*\[/.test(merges);
  const strings = stringsOf(merges);
  for (const first of strings) {
    if (!inPairs && first.startsWith("#version")) continue;
    const [left = "", right = ""] = inPairs ? [first, strings.next().value] : first.split(" ");
    if (!right.startsWith(prefix) || Buffer.byteLength(left + right.slice(prefix.length)) > longest) {
      throw new Error(`the merge of "${left}" and "${right}" gives no token`);
    }
  }
}

function* stringsOf(json: string): Generator<string, undefined> {
  for (const [literal] of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"/g)) {
    yield literal.includes("\\") ? JSON.parse(literal) : literal.slice(1, -1);
  }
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
