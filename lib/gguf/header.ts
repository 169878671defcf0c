import { InferenceError } from "../errors.js";
import { Cursor, Shortfall } from "./cursor.js";
import { damaged, lacking, quoted } from "./errors.js";
import { type Entry, Metadata } from "./metadata.js";

const LIST = 9;
const MAX_HEADER_BYTES = 64e6;
const MAX_KEYS = 4096;
export const MAX_TENSORS = 16_384;
const MAX_NAME_BYTES = 1024;
/** Holds the header of any part of a split model but the first. */
const FIRST_BYTES = 65_536;
const LEAST_GROWTH = 2e6;

/** A GGUF file, on disk or on the hub. */
export interface GgufFile {
  /** For messages. Its last part is the file's name. */
  path: string;
  size: number;
  read(start: number, end: number): Promise<Buffer>;
}

export interface TensorInfo {
  name: string;
  /** ggml's number for it. */
  type: number;
  /** Outermost first. */
  shape: number[];
  file: GgufFile;
  /** From the start of the file. */
  start: number;
}

export interface Header {
  metadata: Metadata;
  tensors: TensorInfo[];
}

function checkFormat(cursor: Cursor): void {
  const { path, bytes } = cursor;
  if (bytes.toString("latin1", cursor.skip(4), 4) !== "GGUF") {
    throw new InferenceError("INVALID_MODEL", `${path} is not a GGUF file. Download it again; Git needs LFS for that.`);
  }
  const version = cursor.uint32();
  if (version === 2 || version === 3) return;
  const feature = version >= 2 ** 24 ? "big-endian numbers" : `version ${version} of GGUF`;
  throw lacking(path, feature, "Use a little-endian file of version 2 or 3.");
}

function readCount(cursor: Cursor, what: string, max: number): number {
  const count = cursor.uint64();
  if (count > max) throw damaged(cursor.path, `it claims ${count} ${what}, over the limit of ${max}`);
  return count;
}

function readName(cursor: Cursor): string {
  const start = cursor.skip(readCount(cursor, "bytes for a name", MAX_NAME_BYTES));
  return cursor.bytes.toString("utf8", start, cursor.at);
}

function readEntry(cursor: Cursor): Entry {
  const outer = cursor.uint32();
  const shape = outer === LIST ? { type: cursor.uint32(), length: cursor.uint64() } : { type: outer };
  const entry: Entry = { ...shape, at: cursor.at };
  cursor.skipValues(entry.type, entry.length ?? 1);
  return entry;
}

function readTensor(cursor: Cursor, file: GgufFile): TensorInfo {
  const name = readName(cursor);
  const rank = cursor.uint32();
  if (rank < 1 || rank > 4) throw damaged(file.path, `the tensor ${quoted(name)} has ${rank} dimensions`);
  const shape = Array.from({ length: rank }, () => cursor.uint64()).reverse();
  return { name, shape, file, type: cursor.uint32(), start: cursor.uint64() };
}

function parse(file: GgufFile, bytes: Buffer): Header {
  const cursor = new Cursor(file.path, bytes);
  checkFormat(cursor);
  const tensorCount = readCount(cursor, "tensors", MAX_TENSORS);
  const entries = new Map<string, Entry>();
  for (let left = readCount(cursor, "keys", MAX_KEYS); left > 0; left--) {
    const key = readName(cursor);
    if (entries.has(key)) throw damaged(file.path, `it has the key ${quoted(key)} twice`);
    entries.set(key, readEntry(cursor));
  }
  const tensors = Array.from({ length: tensorCount }, () => readTensor(cursor, file));
  const metadata = new Metadata(file.path, bytes, entries);
  const alignment = metadata.count("general.alignment", 32);
  if (!Number.isInteger(Math.log2(alignment))) throw metadata.wrong("general.alignment", "a power of two");
  for (const tensor of tensors) {
    if (tensor.start % alignment !== 0) throw damaged(file.path, `the tensor ${quoted(tensor.name)} is not aligned`);
    tensor.start += Math.ceil(cursor.at / alignment) * alignment;
  }
  return { metadata, tensors };
}

/** A header does not state its length, so more is read until it parses. Its lists are passed over, which is quick. */
export async function readHeader(file: GgufFile): Promise<Header> {
  let bytes = Buffer.alloc(0);
  for (;;) {
    try {
      return parse(file, bytes);
    } catch (error) {
      if (!(error instanceof Shortfall)) throw error;
      if (error.end > file.size) throw damaged(file.path, "its header runs past its end");
      if (error.end > MAX_HEADER_BYTES) {
        throw damaged(file.path, `its header is over the limit of ${MAX_HEADER_BYTES / 1e6} MB`);
      }
      const wanted = bytes.length === 0 ? FIRST_BYTES : Math.max(error.end, LEAST_GROWTH, 2 * bytes.length);
      bytes = Buffer.concat([bytes, await file.read(bytes.length, Math.min(wanted, file.size, MAX_HEADER_BYTES))]);
    }
  }
}
