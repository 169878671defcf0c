import { checkOptions, nonEmptyString } from "../checks.js";
import { InferenceError } from "../errors.js";
import { tokenizerFolderOf } from "./borrowed.js";
import { RepoCache } from "./cache.js";
import { SnapshotFiller } from "./fill.js";
import { runJob } from "./job.js";
import type { Listing } from "./listing.js";
import { DEFAULT_REVISION } from "./names.js";
import { type HubOptions, hubRules, type Source } from "./options.js";
import { Remote } from "./remote.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";
import { snapshotState } from "./snapshot.js";
import { formatHubSource, type HubSource, locate } from "./source.js";

/** How long a silent hub is waited for when the cache could answer instead. */
const CHECK_MS = 5_000;

type Wanted = "cached" | "newest";

/**
 * Fills the shared Hugging Face cache with the newest commit of the revision, and returns the local folder.
 * If the hub cannot be reached, a cached copy is returned instead.
 */
export async function download(source: Source, options?: HubOptions): Promise<string> {
  const checked = checkOptions(options, hubRules, "download");
  const folder = await resolve(source, checked, "newest");
  await tokenizerFolderOf(folder, checked);
  return folder;
}

/** The local folder of a source, downloaded if need be. A complete cached copy costs no request. */
export function resolveSource(source: unknown, options: HubOptions): Promise<string> {
  return resolve(source, options, "cached");
}

function resolve(source: unknown, options: HubOptions, wanted: Wanted): Promise<string> {
  return runJob(options.signal, async (job) => {
    const place = await locate(nonEmptyString(source, "source"));
    return typeof place === "string" ? place : resolveOnHub(place, options, wanted, job);
  });
}

async function resolveOnHub(source: HubSource, options: HubOptions, wanted: Wanted, job: AbortController) {
  const { id, revision = DEFAULT_REVISION } = source;
  const cache = new RepoCache(cacheDirOf(options), id);
  const known = await cache.commitOf(revision);
  const state = known && (await snapshotState(cache, known));
  const usable = state === "partial" ? undefined : known;
  const offline = isOffline(options);
  if (usable && (offline || (state === "complete" && wanted === "cached"))) return cache.snapshotPath(usable);
  if (offline) {
    throw new InferenceError(
      "NOT_FOUND",
      `${formatHubSource(id, revision)} is ${known ? "incomplete" : "not"} in the cache at ${cacheDirOf(options)}, ` +
        "and offline mode is on. Download it once without the offline option and HF_HUB_OFFLINE.",
    );
  }

  const connection = await connectionOf(options);
  const impatient = { ...connection, attempts: 1, stallMs: Math.min(connection.stallMs, CHECK_MS) };
  const catalogue = new Remote(usable ? impatient : connection, id, job.signal);
  let commit: string;
  let listing: Listing;
  try {
    commit = usable && wanted === "cached" ? usable : await catalogue.commitOf(revision);
    if (commit === usable && state === "complete") return cache.snapshotPath(commit);
    listing = (await cache.readListing(commit)) ?? (await catalogue.listing(commit));
  } catch (error) {
    const unreachable = error instanceof InferenceError && error.code === "DOWNLOAD_FAILED";
    if (usable && (unreachable || wanted === "cached")) return cache.snapshotPath(usable);
    throw error;
  }

  const filler = new SnapshotFiller(cache, new Remote(connection, id, job.signal), commit, listing, job);
  const paths = await filler.select();
  if (commit === usable && (await filler.missing(paths)).length === 0) {
    // The listing only spares the next load a request, so a read-only cache is no failure.
    await cache.writeListing(commit, listing).catch(() => {});
    return cache.snapshotPath(commit);
  }
  await cache.createSnapshot(commit);
  await cache.writeListing(commit, listing);
  // A ref to a copy that works moves only once the new one works too.
  if (!usable) await cache.writeRef(revision, commit);
  await filler.fill(paths, options.onProgress);
  await cache.writeRef(revision, commit);
  return cache.snapshotPath(commit);
}
