import { checkOptions } from "../checks.js";
import { findLent, isOnlyLent, lenderFor } from "./borrowed.js";
import { RepoCache } from "./cache.js";
import { firstPart, isGguf } from "./gguf-files.js";
import { runJob } from "./job.js";
import { type HubOptions, hubRules, type Source } from "./options.js";
import { hasCheckpoint } from "./selection.js";
import { cacheDirOf } from "./settings.js";
import { inspectSnapshot } from "./snapshot.js";
import { formatHubSource } from "./source.js";

export interface CachedModel {
  source: Source;
  /** On disk, unfinished files included. A file that two revisions share counts for both. */
  bytes: number;
  /** Whether it can be loaded offline. */
  complete: boolean;
}

/** Every cached revision of every model, whichever program downloaded it. Each GGUF model has its own entry. Makes no request. */
export async function listModels(options?: HubOptions): Promise<CachedModel[]> {
  const checked = checkOptions(options, hubRules, "listModels");
  return runJob(checked.signal, async (job) => {
    const models: CachedModel[] = [];
    for (const cache of await RepoCache.allIn(cacheDirOf(checked))) {
      for (const commit of await cache.commits()) {
        job.signal.throwIfAborted();
        if (await isOnlyLent(cache, commit)) continue;
        const refs = await cache.refsTo(commit);
        for (const [file, bytes] of await modelsIn(cache, commit)) {
          const complete = await isComplete(cache, commit, cacheDirOf(checked), file);
          for (const revision of refs.length > 0 ? refs : [commit]) {
            models.push({ source: formatHubSource(cache.id, revision, file), bytes, complete });
          }
        }
      }
    }
    return models.sort((a, b) => (a.source < b.source ? -1 : 1));
  });
}

async function isComplete(cache: RepoCache, commit: string, cacheDir: string, ggufFile?: string): Promise<boolean> {
  if ((await inspectSnapshot(cache, commit, ggufFile)).state === "partial") return false;
  const lender = !ggufFile && (await lenderFor(cache.snapshotPath(commit)));
  return !lender || (await findLent(new RepoCache(cacheDir, lender))) !== undefined;
}

/** The bytes of each GGUF model in a snapshot, and under `undefined` those of its checkpoint. */
async function modelsIn(cache: RepoCache, commit: string): Promise<Map<string | undefined, number>> {
  const sizes = await cache.bytesOnDisk(commit);
  const models = new Map<string | undefined, number>();
  for (const [path, size] of sizes) {
    const model = isGguf(path) ? firstPart(path) : undefined;
    models.set(model, (models.get(model) ?? 0) + size);
  }
  const paths = [...sizes.keys()];
  if (!paths.some(isGguf)) models.set(undefined, models.get(undefined) ?? 0);
  else if (!hasCheckpoint(paths)) models.delete(undefined);
  return models;
}
