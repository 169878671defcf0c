import { checkOptions } from "../checks.js";
import { findLent, isOnlyLent, lenderFor } from "./borrowed.js";
import { RepoCache } from "./cache.js";
import { sizeIfAny, sizesUnder } from "./disk.js";
import { runJob } from "./job.js";
import { hashOf } from "./listing.js";
import { type HubOptions, hubRules, type Source } from "./options.js";
import { cacheDirOf } from "./settings.js";
import { snapshotState } from "./snapshot.js";
import { formatHubSource } from "./source.js";

export interface CachedModel {
  source: Source;
  /** On disk, unfinished files included. A file that two revisions share counts for both. */
  bytes: number;
  /** Whether it can be loaded offline. */
  complete: boolean;
}

/** Every cached revision of every model, whichever program downloaded it. Makes no request. */
export async function listModels(options?: HubOptions): Promise<CachedModel[]> {
  const checked = checkOptions(options, hubRules, "listModels");
  return runJob(checked.signal, async (job) => {
    const models: CachedModel[] = [];
    for (const cache of await RepoCache.allIn(cacheDirOf(checked))) {
      for (const commit of await cache.commits()) {
        job.signal.throwIfAborted();
        if (await isOnlyLent(cache, commit)) continue;
        const refs = await cache.refsTo(commit);
        const bytes = await bytesOf(cache, commit);
        const complete = await isComplete(cache, commit, cacheDirOf(checked));
        for (const revision of refs.length > 0 ? refs : [commit]) {
          models.push({ source: formatHubSource(cache.id, revision), bytes, complete });
        }
      }
    }
    return models.sort((a, b) => (a.source < b.source ? -1 : 1));
  });
}

async function isComplete(cache: RepoCache, commit: string, cacheDir: string): Promise<boolean> {
  if ((await snapshotState(cache, commit)) === "partial") return false;
  const lender = await lenderFor(cache.snapshotPath(commit));
  return !lender || (await findLent(new RepoCache(cacheDir, lender))) !== undefined;
}

async function bytesOf(cache: RepoCache, commit: string): Promise<number> {
  const finished = await sizesUnder(cache.snapshotPath(commit));
  const listed = [...((await cache.readListing(commit))?.values() ?? [])];
  const unfinished = await Promise.all(listed.map((file) => sizeIfAny(cache.partialPath(hashOf(file)))));
  return [...finished.values(), ...unfinished].reduce((sum: number, size) => sum + (size ?? 0), 0);
}
