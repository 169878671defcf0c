import { createReadStream } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { RepoCache } from "./cache.js";
import { namesIn, sizeIfAny } from "./disk.js";
import { TransientError } from "./http.js";
import { hashOf, type ListedFile } from "./listing.js";
import { DEFAULT_REVISION } from "./names.js";
import type { HubOptions } from "./options.js";
import { Remote } from "./remote.js";
import { resolveSource } from "./resolve.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";
import { snapshotState } from "./snapshot.js";
import { formatHubSource, type HubSource } from "./source.js";

/** A model's files, wherever they are. Nothing is written. */
export interface Peek {
  name: string;
  sizes: Map<string, number>;
  /** The first `length` bytes, from 1 up to the file's size. */
  read(path: string, length: number): Promise<Buffer>;
  /** How much of the file a download would have to fetch. */
  missingBytes(path: string): Promise<number>;
}

const readLocal = (path: string, length: number) => buffer(createReadStream(path, { end: length - 1 }));

export async function peekFolder(folder: string): Promise<Peek> {
  const sizes = new Map<string, number>();
  for (const name of (await namesIn(folder)).filter((name) => /\.(json|safetensors|npz)$/.test(name))) {
    const size = await sizeIfAny(join(folder, name));
    if (size !== undefined) sizes.set(name, size);
  }
  return {
    name: folder,
    sizes,
    read: (path, length) => readLocal(join(folder, path), length),
    missingBytes: async () => 0,
  };
}

/** A server that ignores the range is hung up on once it has sent enough. */
function readRemote({ http, url }: ReturnType<Remote["file"]>, length: number): Promise<Buffer> {
  return http.retrying(() =>
    http.get(url, { "accept-encoding": "identity", range: `bytes=0-${length - 1}` }, async (answer) => {
      if (answer.status === 206 && !answer.headers.get("content-range")?.startsWith("bytes 0-")) {
        throw new TransientError("the server sent the wrong range");
      }
      const chunks: Uint8Array[] = [];
      let received = 0;
      for await (const chunk of answer.body) {
        chunks.push(chunk);
        received += chunk.length;
        if (received >= length) return Buffer.concat(chunks, length);
      }
      throw new TransientError(`the answer ended after ${received} of ${length} bytes`);
    }),
  );
}

/** The commit that `resolveSource` would load. */
export async function peekHub(source: HubSource, options: HubOptions, signal: AbortSignal): Promise<Peek> {
  const { id, revision = DEFAULT_REVISION } = source;
  const name = formatHubSource(id, revision);
  const cache = new RepoCache(cacheDirOf(options), id);
  const known = await cache.commitOf(revision);
  if (isOffline(options) || (known && (await snapshotState(cache, known)) !== "partial")) {
    return peekFolder(await resolveSource(name, { ...options, offline: true }));
  }

  const remote = new Remote(await connectionOf(options), id, signal);
  const commit = await remote.commitOf(revision);
  const listing = (await cache.readListing(commit)) ?? (await remote.listing(commit));
  const listed = (path: string) => listing.get(path) as ListedFile;
  const cachedCopy = async (path: string) => {
    for (const copy of [cache.snapshotPath(commit, path), cache.blobPath(hashOf(listed(path)))]) {
      if ((await sizeIfAny(copy)) === listed(path).size) return copy;
    }
    return undefined;
  };
  return {
    name,
    sizes: new Map([...listing].map(([path, { size }]) => [path, size])),
    async read(path, length) {
      const copy = await cachedCopy(path);
      return copy ? readLocal(copy, length) : readRemote(remote.file(commit, path), length);
    },
    async missingBytes(path) {
      if (await cachedCopy(path)) return 0;
      return Math.max(0, listed(path).size - ((await sizeIfAny(cache.partialPath(hashOf(listed(path))))) ?? 0));
    },
  };
}
