import { open, stat } from "node:fs/promises";
import { join } from "node:path";
import { InferenceError, messageOf } from "../errors.js";
import { describeGguf } from "./describe.js";
import type { GgufFile } from "./header.js";

function unreadable(path: string, cause: unknown): never {
  throw new InferenceError("IO_FAILED", `Cannot read ${path}: ${messageOf(cause)}`, { cause });
}

export async function readRange(path: string, start: number, end: number): Promise<Buffer> {
  const handle = await open(path);
  try {
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(end - start), 0, end - start, start);
    if (bytesRead < buffer.length) unreadable(path, "it shrank while it was being read.");
    return buffer;
  } finally {
    await handle.close();
  }
}

export async function localFile(path: string): Promise<GgufFile> {
  const fail = (cause: unknown) => (cause instanceof InferenceError ? Promise.reject(cause) : unreadable(path, cause));
  const { size } = await stat(path).catch(fail);
  return { path, size, read: (start, end) => readRange(path, start, end).catch(fail) };
}

export async function describeLocalGguf(folder: string, parts: string[]) {
  return describeGguf(await Promise.all(parts.map((part) => localFile(join(folder, part)))));
}
