import type { AudioFile } from "../file.js";

const MAX_TAGS = 100;

function tagSize(head: Buffer): number {
  const text = head.toString("latin1");
  if (text.startsWith("ID3") && head.length >= 10) {
    const footer = head.readUInt8(5) & 0x10 ? 10 : 0;
    return 10 + head.subarray(6, 10).reduce((size, byte) => size * 128 + (byte & 127), 0) + footer;
  }
  if (text.startsWith("APETAGEX") && head.length >= 32)
    return 32 + (head.readUInt8(23) & 0x20 ? head.readUInt32LE(12) : 0);
  return text.startsWith("TAG") ? 128 : 0;
}

/** The position after any ID3 and APE tags at `start`. It is past the end of the file if that ends inside one. */
export async function skipTags(file: AudioFile, start: number): Promise<number> {
  let at = start;
  for (let count = 0; count < MAX_TAGS; count++) {
    const size = tagSize(await file.read(at, 32));
    if (size === 0) break;
    at += size;
  }
  return at;
}
