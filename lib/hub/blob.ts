import { rename, rm } from "node:fs/promises";
import type { RepoCache } from "./cache.js";
import { sizeIfAny } from "./disk.js";
import { type Answer, type Http, TransientError } from "./http.js";
import { untilAborted } from "./job.js";
import { hashOf, type ListedFile } from "./listing.js";
import { withLock } from "./lock.js";
import { PartialFile } from "./partial-file.js";

export interface Transfer {
  file: ListedFile;
  http: Http;
  url: URL;
  signal: AbortSignal;
  /** Given how much of the file is on disk. */
  onBytes(bytes: number): void;
}

/** Puts a file's verified content in the cache, unless it is there or another process gets there first. */
export async function fetchBlob(cache: RepoCache, transfer: Transfer): Promise<void> {
  const hash = hashOf(transfer.file);
  const [blobPath, partialPath] = [cache.blobPath(hash), cache.partialPath(hash)];
  const isCached = async () => (await sizeIfAny(blobPath)) === transfer.file.size;
  const reportOwner = async () => transfer.onBytes((await sizeIfAny(partialPath)) ?? 0);
  if (await isCached()) return;
  await withLock(cache.lockPath(hash), transfer.signal, reportOwner, async () => {
    if (await isCached()) return;
    // The second try starts from nothing, in case the fault lay in bytes that were resumed.
    if (!(await receiveFile(partialPath, transfer)) && !(await receiveFile(partialPath, transfer))) {
      throw transfer.http.failure("its content does not match the hash that the hub lists");
    }
    await rename(partialPath, blobPath).catch(async (error) => {
      if (!(await isCached())) throw error;
    });
  });
}

/** False if the content is wrong, and then nothing is kept. */
async function receiveFile(path: string, transfer: Transfer): Promise<boolean> {
  const { file, http, url, signal } = transfer;
  const partial = await PartialFile.open(path, file);
  try {
    await partial.resume(signal);
    transfer.onBytes(partial.length);
    const attempt = async () => {
      if (partial.length >= file.size) return;
      const range = partial.length > 0 && { range: `bytes=${partial.length}-` };
      await http.get(url, { "accept-encoding": "identity", ...range }, (answer) => store(answer, partial, transfer));
    };
    await http.retrying(attempt, () => partial.length);
    if (await untilAborted(partial.finish(), signal)) return true;
    await rm(path, { force: true });
    return false;
  } finally {
    // Closing waits for a flush under way, which an abort must not.
    await untilAborted(partial.close(), signal);
  }
}

async function store({ status, headers, body }: Answer, partial: PartialFile, transfer: Transfer): Promise<void> {
  const { size } = transfer.file;
  if (status !== 206) {
    partial.rewind();
  } else if (!headers.get("content-range")?.startsWith(`bytes ${partial.length}-`)) {
    partial.rewind();
    throw new TransientError("the server sent the wrong range");
  }
  for await (const chunk of body) {
    await partial.append(chunk);
    if (partial.length > size) return; // The hash check refuses it.
    transfer.onBytes(partial.length);
  }
  if (partial.length < size) throw new TransientError(`the answer ended after ${partial.length} of ${size} bytes`);
}
