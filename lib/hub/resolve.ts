import { basename, dirname } from "node:path";
import { checkOptions, nonEmptyString } from "../checks.js";
import { InferenceError } from "../errors.js";
import { tokenizerFolderOf } from "./borrowed.js";
import { RepoCache } from "./cache.js";
import { SnapshotFiller } from "./fill.js";
import { isGguf } from "./gguf-files.js";
import { runJob } from "./job.js";
import type { Listing } from "./listing.js";
import { DEFAULT_REVISION } from "./names.js";
import { type HubOptions, hubRules, type Source } from "./options.js";
import { Remote } from "./remote.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";
import { inspectSnapshot } from "./snapshot.js";
import { formatHubSource, type HubSource, locate, type Place, pathOf } from "./source.js";

/** How long a silent hub is waited for when the cache could answer instead. */
const CHECK_MS = 5_000;

interface Wanted {
  commit: "cached" | "newest";
  takesGguf: boolean;
}

/**
 * Fills the shared Hugging Face cache with the newest commit of the revision, and returns the local folder, or for
 * GGUF the path of the file. If the hub cannot be reached, a cached copy is returned instead.
 */
export async function download(source: Source, options?: HubOptions): Promise<string> {
  const checked = checkOptions(options, hubRules, "download");
  const place = await resolve(source, checked, { commit: "newest", takesGguf: true });
  if (place.parts.length === 0) await tokenizerFolderOf(place.folder, checked);
  return pathOf(place);
}

/** Where a source is on disk, downloaded if need be. A complete cached copy costs no request. */
export function resolveModel(source: unknown, options: HubOptions): Promise<Place> {
  return resolve(source, options, { commit: "cached", takesGguf: true });
}

/** As `resolveModel`, for loaders that take only a folder. GGUF is refused before it is downloaded. */
export async function resolveSource(source: unknown, options: HubOptions): Promise<string> {
  return (await resolve(source, options, { commit: "cached", takesGguf: false })).folder;
}

function refuseGguf(source: string): never {
  const message = `${source} is GGUF, which only loadModel takes. Use a safetensors checkpoint here.`;
  throw new InferenceError("UNSUPPORTED", message);
}

function resolve(source: unknown, options: HubOptions, wanted: Wanted): Promise<Place> {
  return runJob(options.signal, async (job) => {
    const name = nonEmptyString(source, "source");
    const found = await locate(name);
    if ("id" in found && found.file && !wanted.takesGguf) refuseGguf(name);
    const place = "id" in found ? await resolveOnHub(found, options, wanted, job) : found;
    return place.parts.length === 0 || wanted.takesGguf ? place : refuseGguf(name);
  });
}

function placeIn(cache: RepoCache, commit: string, needed: string[]): Place {
  const parts = needed.filter(isGguf);
  return { folder: cache.snapshotPath(commit, dirname(parts[0] ?? "")), parts: parts.map((part) => basename(part)) };
}

async function resolveOnHub(source: HubSource, options: HubOptions, wanted: Wanted, job: AbortController) {
  const { id, revision = DEFAULT_REVISION, file } = source;
  const cache = new RepoCache(cacheDirOf(options), id);
  const known = await cache.commitOf(revision);
  const { state, needed = [] } = known ? await inspectSnapshot(cache, known, file) : {};
  const usable = state === "partial" ? undefined : known;
  const offline = isOffline(options);
  if (usable && (offline || (state === "complete" && wanted.commit === "cached")))
    return placeIn(cache, usable, needed);
  if (offline) {
    throw new InferenceError(
      "NOT_FOUND",
      `${formatHubSource(id, revision, file)} is ${known && !file ? "incomplete" : "not"} in the cache at ${cacheDirOf(options)}, ` +
        "and offline mode is on. Download it once without the offline option and HF_HUB_OFFLINE.",
    );
  }

  const connection = await connectionOf(options);
  const impatient = { ...connection, attempts: 1, stallMs: Math.min(connection.stallMs, CHECK_MS) };
  const catalogue = new Remote(usable ? impatient : connection, id, job.signal);
  let commit: string;
  let listing: Listing;
  try {
    commit = usable && wanted.commit === "cached" ? usable : await catalogue.commitOf(revision);
    if (commit === usable && state === "complete") return placeIn(cache, commit, needed);
    listing = (await cache.readListing(commit)) ?? (await catalogue.listing(commit, revision));
  } catch (error) {
    const unreachable = error instanceof InferenceError && error.code === "DOWNLOAD_FAILED";
    if (usable && (unreachable || wanted.commit === "cached")) return placeIn(cache, usable, needed);
    throw error;
  }

  const filler = new SnapshotFiller(cache, new Remote(connection, id, job.signal), commit, listing, job);
  const paths = await filler.select(file);
  if (!wanted.takesGguf && paths.some(isGguf)) refuseGguf(id);
  if (commit === usable && (await filler.missing(paths)).length === 0) {
    // The listing only spares the next load a request, so a read-only cache is no failure.
    await cache.writeListing(commit, listing).catch(() => {});
    return placeIn(cache, commit, paths);
  }
  await cache.createSnapshot(commit);
  await cache.writeListing(commit, listing);
  if (known && known !== commit && [...listing.keys()].some(isGguf)) await filler.carryOver(known);
  // A ref to a copy that works moves only once the new one works too.
  if (!usable) await cache.writeRef(revision, commit);
  await filler.fill(paths, options.onProgress);
  await cache.writeRef(revision, commit);
  return placeIn(cache, commit, paths);
}
