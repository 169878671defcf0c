import { statfs } from "node:fs/promises";
import { InferenceError } from "../errors.js";
import { readConfig } from "../model-files.js";
import { fetchBlob } from "./blob.js";
import type { RepoCache } from "./cache.js";
import { sizeIfAny, sizesUnder } from "./disk.js";
import { explain } from "./job.js";
import { hashOf, type ListedFile, type Listing } from "./listing.js";
import type { HubOptions } from "./options.js";
import { DownloadProgress } from "./progress.js";
import type { Remote } from "./remote.js";
import { selectFiles, WEIGHT_INDEX } from "./selection.js";

const PARALLEL_FILES = 4;

/** Brings the needed files of one commit into its snapshot. */
export class SnapshotFiller {
  constructor(
    private readonly cache: RepoCache,
    private readonly remote: Remote,
    private readonly commit: string,
    private readonly listing: Listing,
    private readonly job: AbortController,
  ) {}

  /** The paths needed. Downloads the index of the weights, if there is one, and nothing else. */
  select(ggufFile: string | undefined): Promise<string[]> {
    const readIndex = async () => {
      for (const path of await this.missing([WEIGHT_INDEX])) {
        await this.cache.createSnapshot(this.commit);
        await this.fetch(path, () => {});
      }
      return readConfig(this.cache.snapshotPath(this.commit, WEIGHT_INDEX));
    };
    return selectFiles(this.cache.id, [...this.listing.keys()], readIndex, ggufFile);
  }

  /** A repository of GGUF files holds many models. Those of an older commit that are unchanged stay loadable. */
  async carryOver(older: string): Promise<void> {
    for (const path of (await sizesUnder(this.cache.snapshotPath(older))).keys()) {
      const file = this.listing.get(path);
      const isCached = file && (await sizeIfAny(this.cache.blobPath(hashOf(file)))) === file.size;
      if (isCached) await this.cache.link(this.commit, path, hashOf(file));
    }
  }

  async missing(paths: string[]): Promise<string[]> {
    const present = await sizesUnder(this.cache.snapshotPath(this.commit));
    return paths.filter((path) => present.get(path) !== this.file(path).size);
  }

  async fill(paths: string[], onProgress: HubOptions["onProgress"]): Promise<void> {
    const missing = await this.missing(paths);
    if (missing.length === 0) return;
    await this.requireSpace(missing);

    const total = this.sizeOf(paths);
    const progress = new DownloadProgress(total, total - this.sizeOf(missing), onProgress, this.job);
    progress.report();
    const queue = missing.values();
    const work = async () => {
      for (const path of queue) await this.fetch(path, (bytes) => progress.update(path, bytes));
    };
    const stopAll = (error: unknown) => this.job.abort(explain(error));
    await Promise.all(Array.from({ length: PARALLEL_FILES }, () => work().catch(stopAll)));
    progress.report();
    this.job.signal.throwIfAborted();
  }

  private async fetch(path: string, onBytes: (bytes: number) => void): Promise<void> {
    const { signal } = this.job;
    signal.throwIfAborted();
    const file = this.file(path);
    await fetchBlob(this.cache, {
      ...this.remote.file(this.commit, path),
      file,
      signal,
      onBytes: (bytes) => onBytes(Math.min(bytes, file.size)),
    });
    await this.cache.link(this.commit, path, hashOf(file));
    onBytes(file.size);
  }

  private async requireSpace(paths: string[]): Promise<void> {
    const { cache } = this;
    const { blocks, bavail, bsize } = await statfs(cache.folder);
    let needed = this.sizeOf(paths);
    for (const hash of paths.map((path) => hashOf(this.file(path)))) {
      needed -= (await sizeIfAny(cache.partialPath(hash))) ?? (await sizeIfAny(cache.blobPath(hash))) ?? 0;
    }
    // Some network file systems report no blocks at all.
    if (blocks === 0 || needed <= bavail * bsize) return;
    throw new InferenceError(
      "IO_FAILED",
      `${cache.id} needs ${Math.ceil(needed / 1e6)} MB more, but the disk of ${cache.folder} has ` +
        `${Math.floor((bavail * bsize) / 1e6)} MB free. Free some space, or choose another cacheDir.`,
    );
  }

  private file(path: string): ListedFile {
    return this.listing.get(path) as ListedFile;
  }

  private sizeOf(paths: string[]): number {
    return paths.reduce((sum, path) => sum + this.file(path).size, 0);
  }
}
