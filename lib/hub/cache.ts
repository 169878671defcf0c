import { randomUUID } from "node:crypto";
import { mkdir, readFile, rename, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { ifAny, namesIn, sizeIfAny, sizesUnder } from "./disk.js";
import { formatListing, hashOf, type ListedFile, type Listing, parseListing } from "./listing.js";
import { isCommit, isRepoId } from "./names.js";

/** One repository's part of the Hugging Face cache. */
export class RepoCache {
  readonly folder: string;

  constructor(
    private readonly cacheDir: string,
    readonly id: string,
  ) {
    this.folder = join(cacheDir, `models--${id.replace("/", "--")}`);
  }

  static async allIn(cacheDir: string): Promise<RepoCache[]> {
    return (await namesIn(cacheDir))
      .filter((name) => name.startsWith("models--"))
      .map((name) => name.slice("models--".length).replace("--", "/"))
      .filter(isRepoId)
      .map((id) => new RepoCache(cacheDir, id));
  }

  snapshotPath(commit: string, path = ""): string {
    return join(this.folder, "snapshots", commit, path);
  }

  blobPath(hash: string): string {
    return join(this.folder, "blobs", hash);
  }

  // Python locks with flock, which Node lacks. So neither this name nor the lock's is the one that Python uses.
  partialPath(hash: string): string {
    return this.blobPath(`${hash}.node.incomplete`);
  }

  lockPath(hash: string): string {
    return join(this.cacheDir, ".locks", basename(this.folder), `${hash}.node-lock`);
  }

  refPath(revision: string): string {
    return join(this.folder, "refs", revision);
  }

  listingPath(commit: string): string {
    return join(this.folder, "trees", `${commit}.json`);
  }

  async commits(): Promise<string[]> {
    return (await namesIn(this.snapshotPath(""))).filter(isCommit);
  }

  async commitOf(revision: string): Promise<string | undefined> {
    if (isCommit(revision)) return revision;
    const commit = (await ifAny(readFile(this.refPath(revision), "utf8")))?.trim();
    return commit && isCommit(commit) ? commit : undefined;
  }

  async refsTo(commit: string): Promise<string[]> {
    const refs = [...(await sizesUnder(this.refPath(""))).keys()];
    const commits = await Promise.all(refs.map((ref) => this.commitOf(ref)));
    return refs.filter((_, i) => commits[i] === commit);
  }

  async readListing(commit: string): Promise<Listing | undefined> {
    const text = await ifAny(readFile(this.listingPath(commit), "utf8"));
    return text === undefined ? undefined : parseListing(text);
  }

  /** Of each file of a snapshot that is there, or on its way. */
  async bytesOnDisk(commit: string): Promise<Map<string, number>> {
    const sizes = await sizesUnder(this.snapshotPath(commit));
    const addUnfinished = async ([path, file]: [string, ListedFile]) => {
      const size = await sizeIfAny(this.partialPath(hashOf(file)));
      if (size !== undefined) sizes.set(path, (sizes.get(path) ?? 0) + size);
    };
    await Promise.all(Array.from((await this.readListing(commit)) ?? [], addUnfinished));
    return sizes;
  }

  async createSnapshot(commit: string): Promise<void> {
    await mkdir(this.snapshotPath(commit), { recursive: true });
    await mkdir(this.blobPath(""), { recursive: true });
  }

  async writeListing(commit: string, listing: Listing): Promise<void> {
    await this.replace(this.listingPath(commit), (temporary) => writeFile(temporary, formatListing(listing)));
  }

  async writeRef(revision: string, commit: string): Promise<void> {
    if ((await this.commitOf(revision)) === commit) return;
    await this.replace(this.refPath(revision), (temporary) => writeFile(temporary, commit));
  }

  async link(commit: string, path: string, hash: string): Promise<void> {
    const link = this.snapshotPath(commit, path);
    await this.replace(link, (temporary) => symlink(relative(dirname(link), this.blobPath(hash)), temporary));
  }

  private async replace(path: string, create: (temporary: string) => Promise<void>): Promise<void> {
    // Not beside `path`: readers take every file under refs/ and snapshots/ to be real.
    const temporary = join(this.folder, `${randomUUID()}.tmp`);
    await mkdir(dirname(path), { recursive: true });
    try {
      await create(temporary);
      await rename(temporary, path);
    } finally {
      await rm(temporary, { force: true });
    }
  }
}
