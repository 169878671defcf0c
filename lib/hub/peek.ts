import { join } from "node:path";
import { readRange } from "../gguf/local.js";
import { RepoCache } from "./cache.js";
import { namesIn, sizeIfAny } from "./disk.js";
import { TransientError } from "./http.js";
import { hashOf, type ListedFile } from "./listing.js";
import { DEFAULT_REVISION } from "./names.js";
import type { HubOptions } from "./options.js";
import { Remote } from "./remote.js";
import { resolveModel } from "./resolve.js";
import { MTP_FOLDER } from "./selection.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";
import { inspectSnapshot } from "./snapshot.js";
import { formatHubSource, type HubSource, type Place } from "./source.js";

/** A model's files, wherever they are. Nothing is written. */
export interface Peek {
  name: string;
  sizes: Map<string, number>;
  /** The GGUF file that the source names or comes to, if that is known. */
  ggufFile: string | undefined;
  /** At least one byte, within the file. */
  read(path: string, start: number, end: number): Promise<Buffer>;
  /** How much of the file a download would have to fetch. */
  missingBytes(path: string): Promise<number>;
}

export async function peekLocal({ folder, parts }: Place): Promise<Peek> {
  const sizes = new Map<string, number>();
  const filesIn = async (prefix: string) =>
    (await namesIn(join(folder, prefix))).flatMap((name) =>
      /\.(json|safetensors|npz)$/.test(name) ? prefix + name : [],
    );
  for (const name of parts.length > 0 ? parts : [...(await filesIn("")), ...(await filesIn(MTP_FOLDER))]) {
    const size = await sizeIfAny(join(folder, name));
    if (size !== undefined) sizes.set(name, size);
  }
  return {
    name: folder,
    sizes,
    ggufFile: parts[0],
    read: (path, start, end) => readRange(join(folder, path), start, end),
    missingBytes: async () => 0,
  };
}

/** The model in a subfolder, whose name ends in a slash. Its download counts with the outer model's. */
export function peekInto({ name, sizes, read }: Peek, prefix: string): Peek {
  const inside = [...sizes].filter(([path]) => path.startsWith(prefix));
  return {
    name: `${name}/${prefix.slice(0, -1)}`,
    sizes: new Map(inside.map(([path, size]) => [path.slice(prefix.length), size])),
    ggufFile: undefined,
    read: (path, start, end) => read(prefix + path, start, end),
    missingBytes: async () => 0,
  };
}

/** A server that ignores the range is hung up on once it has sent enough. */
function readRemote({ http, url }: ReturnType<Remote["file"]>, start: number, end: number): Promise<Buffer> {
  return http.retrying(() =>
    http.get(url, { "accept-encoding": "identity", range: `bytes=${start}-${end - 1}` }, async (answer) => {
      if (answer.status === 206 && !answer.headers.get("content-range")?.startsWith(`bytes ${start}-`)) {
        throw new TransientError("the server sent the wrong range");
      }
      const chunks: Uint8Array[] = [];
      let at = answer.status === 206 ? start : 0;
      for await (const chunk of answer.body) {
        if (at + chunk.length > start) chunks.push(chunk.subarray(Math.max(0, start - at)));
        at += chunk.length;
        if (at >= end) return Buffer.concat(chunks, end - start);
      }
      throw new TransientError(`the answer ended after ${at} of ${end} bytes`);
    }),
  );
}

/** The commit that `resolveModel` would load. */
export async function peekHub(source: HubSource, options: HubOptions, signal: AbortSignal): Promise<Peek> {
  const { id, revision = DEFAULT_REVISION, file } = source;
  const name = formatHubSource(id, revision);
  const cache = new RepoCache(cacheDirOf(options), id);
  const known = await cache.commitOf(revision);
  if (isOffline(options) || (known && (await inspectSnapshot(cache, known, file)).state !== "partial")) {
    return peekLocal(await resolveModel(formatHubSource(id, revision, file), { ...options, offline: true }));
  }

  const remote = new Remote(await connectionOf(options), id, signal);
  const commit = await remote.commitOf(revision);
  const listing = (await cache.readListing(commit)) ?? (await remote.listing(commit, revision));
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
    ggufFile: file,
    async read(path, start, end) {
      const copy = await cachedCopy(path);
      return copy ? readRange(copy, start, end) : readRemote(remote.file(commit, path), start, end);
    },
    async missingBytes(path) {
      if (await cachedCopy(path)) return 0;
      return Math.max(0, listed(path).size - ((await sizeIfAny(cache.partialPath(hashOf(listed(path))))) ?? 0));
    },
  };
}
