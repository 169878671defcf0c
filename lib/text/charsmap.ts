import { isUtf8 } from "node:buffer";

/**
 * Whether `tokenizers` can use this `precompiled_charsmap` without indexing out of bounds, which aborts the process.
 * It is base64 of: the trie's size in bytes, a Darts double-array trie, and the NUL-separated strings at its leaves.
 */
export function isSoundCharsmap(encoded: unknown): boolean {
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
