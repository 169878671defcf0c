import type { AudioFile } from "../file.js";
import { crc } from "./crc.js";

const checksum = crc(32, 0x04c1_1db7);
const HEADER_BYTES = 27;
const MAX_PAGE_BYTES = HEADER_BYTES + 255 * 256;
const NO_CHECKSUM = new Uint8Array(4);

export interface Page {
  continued: boolean;
  first: boolean;
  last: boolean;
  /** The samples up to the last packet that ends here, or -1 if none does. */
  granule: number;
  serial: number;
  sequence: number;
  /** The sizes of the body's segments. One under 255 ends a packet. */
  segments: Buffer;
  body: Buffer;
  end: number;
}

async function parsePage(file: AudioFile, at: number): Promise<Page | "short" | "corrupt"> {
  const bytes = await file.read(at, MAX_PAGE_BYTES);
  if (!"OggS".startsWith(bytes.toString("latin1", 0, 4))) return "corrupt";
  const bodyStart = HEADER_BYTES + (bytes[HEADER_BYTES - 1] ?? 0);
  const segments = bytes.subarray(HEADER_BYTES, bodyStart);
  const size = segments.reduce((sum, segment) => sum + segment, bodyStart);
  if (size > bytes.length) return "short";
  if (checksum(bytes.subarray(0, 22), NO_CHECKSUM, bytes.subarray(26, size)) !== bytes.readUInt32LE(22))
    return "corrupt";
  const flags = bytes.readUInt8(5);
  return {
    continued: (flags & 1) > 0,
    first: (flags & 2) > 0,
    last: (flags & 4) > 0,
    granule: Number(bytes.readBigInt64LE(6)),
    serial: bytes.readUInt32LE(14),
    sequence: bytes.readUInt32LE(18),
    segments,
    body: bytes.subarray(bodyStart, size),
    end: at + size,
  };
}

export async function readPage(file: AudioFile, at: number): Promise<Page> {
  const page = await parsePage(file, at);
  if (page === "short") throw file.cutOff("it ends inside an Ogg page");
  if (page === "corrupt") throw file.damaged(`the Ogg page at byte ${at} is corrupt`);
  return page;
}

/** The last whole page. A file that is cut off after it is refused here, before any time is spent on it. */
export async function readLastPage(file: AudioFile): Promise<Page | undefined> {
  const start = Math.max(0, file.size - 2 * MAX_PAGE_BYTES);
  const tail = await file.read(start, 2 * MAX_PAGE_BYTES);
  for (let at = tail.lastIndexOf("OggS"); at >= 0; at = tail.subarray(0, at).lastIndexOf("OggS")) {
    const page = await parsePage(file, start + at);
    if (typeof page === "string") continue;
    if (!page.last && page.end < file.size) await readPage(file, page.end);
    return page;
  }
  return undefined;
}
