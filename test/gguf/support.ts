import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newFolder } from "../model/support.js";
import { ROOT } from "../support.js";

/** Written by scripts/oracles/gguf_models.py and gguf_tokenizers.py. */
export const MODELS = join(ROOT, "test/fixtures/gguf/models");
export const TOKENIZERS = join(ROOT, "test/fixtures/gguf/tokenizers");

export const partsOf = (name: string) => readdirSync(join(MODELS, name)).filter((file) => file.endsWith(".gguf"));
export const bytesOf = (name: string, part = `${name}.gguf`) => readFileSync(join(MODELS, name, part));

export function saved(bytes: Buffer, name = "model.gguf"): string {
  const path = join(newFolder(), name);
  writeFileSync(path, bytes);
  return path;
}

export function uint(width: 4 | 8, value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes.subarray(0, width);
}

export const text = (value: string) => Buffer.concat([uint(8, Buffer.byteLength(value)), Buffer.from(value)]);

/** A copy with these bytes written `skip` past the end of a key, a string or a tensor's name. */
export function patched(file: Buffer, name: string, skip: number, bytes: Buffer): Buffer {
  const at = file.indexOf(text(name));
  if (at < 0) throw new Error(`The file has no ${name}.`);
  const copy = Buffer.from(file);
  bytes.copy(copy, at + text(name).length + skip);
  return copy;
}

/** The names must be of one length. */
export const renamed = (file: Buffer, from: string, to: string) => patched(file, from, -from.length, Buffer.from(to));

/** A copy with one more key, whose `value` begins with its type. A second key keeps the tensors aligned. */
export function withKey(file: Buffer, key: string, value: Buffer): Buffer {
  const entry = Buffer.concat([text(key), value]);
  const filler = (length: number) => Buffer.concat([text(`filler.${key}`), uint(4, 8), text(" ".repeat(length))]);
  const added = Buffer.concat([entry, filler(32 - ((entry.length + filler(0).length) % 32))]);
  return Buffer.concat([file.subarray(0, 16), uint(8, file.readUInt32LE(16) + 2), added, file.subarray(24)]);
}

export const stringList = (items: string[]) =>
  Buffer.concat([uint(4, 9), uint(4, 8), uint(8, items.length), ...items.map(text)]);
