import { readlink, rm } from "node:fs/promises";
import { basename } from "node:path";
import { checkOptions, invalid, nonEmptyString } from "../checks.js";
import { InferenceError } from "../errors.js";
import { RepoCache } from "./cache.js";
import { errnoOf, sizesUnder, statIfAny } from "./disk.js";
import { firstPart } from "./gguf-files.js";
import { runJob } from "./job.js";
import { hashOf } from "./listing.js";
import { isCommit } from "./names.js";
import { type HubOptions, hubRules, type Source } from "./options.js";
import { cacheDirOf } from "./settings.js";
import { HUB_SOURCES, type HubSource, parseHubSource } from "./source.js";

/**
 * Deletes "owner/name" with all its revisions, or one "owner/name@revision". "owner/name/file.gguf" deletes only that
 * model's files. From the cache only, never a local folder.
 */
export async function removeModel(source: Source, options?: HubOptions): Promise<void> {
  const checked = checkOptions(options, hubRules, "removeModel");
  const parsed = parseHubSource(nonEmptyString(source, "source"));
  if (!parsed) throw invalid("source", `${HUB_SOURCES} (local files are never removed)`, source);
  const cacheDir = cacheDirOf(checked);
  const cache = new RepoCache(cacheDir, parsed.id);
  await runJob(checked.signal, async () => {
    if (await remove(cache, parsed)) return;
    throw new InferenceError(
      "NOT_FOUND",
      `${source} is not in the cache at ${cacheDir}. List the models to see what is.`,
    );
  });
}

function remove(cache: RepoCache, { revision, file }: HubSource): Promise<boolean> {
  if (file) return removeGguf(cache, firstPart(file), revision);
  return revision ? removeRevision(cache, revision) : removeRepo(cache);
}

function erase(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

async function removeRepo(cache: RepoCache): Promise<boolean> {
  if (!(await statIfAny(cache.folder))) return false;
  await erase(cache.folder);
  return true;
}

async function removeRevision(cache: RepoCache, revision: string): Promise<boolean> {
  const commit = await cache.commitOf(revision);
  const commits = await cache.commits();
  if (!commit || !commits.includes(commit)) return false;

  for (const ref of isCommit(revision) ? await cache.refsTo(commit) : [revision]) await erase(cache.refPath(ref));
  if ((await cache.refsTo(commit)).length > 0) return true;
  const others = commits.filter((other) => other !== commit);
  if (others.length === 0) return removeRepo(cache);

  const kept = new Set((await Promise.all(others.map((other) => blobsOf(cache, other)))).flat());
  const unused = (await blobsOf(cache, commit)).filter((hash) => !kept.has(hash));
  await erase(cache.snapshotPath(commit));
  await erase(cache.listingPath(commit));
  for (const path of unused.flatMap((hash) => [cache.blobPath(hash), cache.partialPath(hash)])) await erase(path);
  return true;
}

async function removeGguf(cache: RepoCache, model: string, revision: string | undefined): Promise<boolean> {
  const only = revision && (await cache.commitOf(revision));
  const emptied: string[] = [];
  const hashes: string[] = [];
  let found = false;
  for (const commit of (await cache.commits()).filter((commit) => !revision || commit === only)) {
    const paths = [...(await cache.bytesOnDisk(commit)).keys()];
    const parts = paths.filter((path) => firstPart(path) === model);
    if (parts.length === 0) continue;
    found = true;
    if (parts.length === paths.length) emptied.push(commit);
    const listing = await cache.readListing(commit);
    hashes.push(...(await linkedBlobs(cache, commit, parts)));
    for (const part of parts) {
      const listed = listing?.get(part);
      if (listed) await erase(cache.partialPath(hashOf(listed)));
      await erase(cache.snapshotPath(commit, part));
    }
  }
  const kept = (await Promise.all((await cache.commits()).map((commit) => linkedBlobs(cache, commit)))).flat();
  for (const hash of hashes.filter((hash) => !kept.includes(hash))) await erase(cache.blobPath(hash));
  for (const commit of emptied) await removeRevision(cache, commit);
  return found;
}

/** Those that the snapshot links to, and those that it would once finished. */
async function blobsOf(cache: RepoCache, commit: string): Promise<string[]> {
  const listed = [...((await cache.readListing(commit))?.values() ?? [])].map(hashOf);
  return [...listed, ...(await linkedBlobs(cache, commit))];
}

async function linkedBlobs(cache: RepoCache, commit: string, only?: string[]): Promise<string[]> {
  const hashes: string[] = [];
  for (const path of (await sizesUnder(cache.snapshotPath(commit))).keys()) {
    if (only && !only.includes(path)) continue;
    try {
      hashes.push(basename(await readlink(cache.snapshotPath(commit, path))));
    } catch (error) {
      if (errnoOf(error) !== "EINVAL") throw error; // A plain file has no blob.
    }
  }
  return hashes;
}
