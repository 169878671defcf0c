import { webcrypto } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { type Media, payloadStart } from "../audio/input.js";
import { InferenceError, messageOf } from "../errors.js";
import { MAX_FILE_BYTES } from "./limits.js";

// These take media that have been checked.

export function pathOf(media: unknown): string | undefined {
  return media instanceof URL ? fileURLToPath(media) : undefined;
}

function readFailure(cause: unknown): never {
  if (cause instanceof InferenceError) throw cause;
  const { code } = cause as NodeJS.ErrnoException;
  if (code === "ENOENT" || code === "ENOTDIR") {
    throw new InferenceError("NOT_FOUND", "There is no such file. Check its path.", { cause });
  }
  throw new InferenceError("IO_FAILED", `It cannot be read (${messageOf(cause)}).`, { cause });
}

/** Refuses all but a plain file, since opening a pipe can wait for ever. */
export async function statFile(path: string) {
  const stats = await stat(path, { bigint: true }).catch(readFailure);
  if (stats.isFile()) return stats;
  const problem = stats.isDirectory()
    ? "a folder. Name a file in it"
    : "a pipe or a device. Read it, and pass the bytes";
  throw new InferenceError("INVALID_ARGUMENT", `It is ${problem}.`);
}

function checkSize(bytes: number): void {
  if (bytes <= MAX_FILE_BYTES) return;
  const fault = `It has ${Math.ceil(bytes / 1e6)} MB, but the limit is ${MAX_FILE_BYTES / 1e6} MB.`;
  throw new InferenceError("INVALID_MEDIA", `${fault} Make it smaller, or name a video by a file: URL.`);
}

export async function bytesOf(media: Media, signal: AbortSignal): Promise<Uint8Array> {
  if (typeof media === "string") {
    const payload = media.slice(payloadStart(media, "It"));
    checkSize(Buffer.byteLength(payload, "base64"));
    return Buffer.from(payload, "base64");
  }
  if (types.isUint8Array(media)) {
    checkSize(media.length);
    return media;
  }
  if (media instanceof URL) {
    checkSize(Number((await statFile(fileURLToPath(media))).size));
    return readFile(media, { signal }).catch(readFailure);
  }
  checkSize(media.size);
  return new Uint8Array(await media.arrayBuffer().catch(readFailure));
}

/** Off this thread. */
export async function hashOf(bytes: NodeJS.ArrayBufferView): Promise<string> {
  return Buffer.from(await webcrypto.subtle.digest("SHA-256", bytes)).toString("hex");
}

/** Says in any failure of ours which part it is about. */
export async function naming<T>(name: string, media: unknown, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (!(cause instanceof InferenceError) || cause.code === "DISPOSED") throw cause;
    const path = pathOf(media);
    throw new InferenceError(cause.code, `${name}${path ? ` (${path})` : ""}: ${cause.message}`, { cause });
  }
}
