import { nonEmptyString } from "../checks.js";
import { InferenceError } from "../errors.js";
import { RepoCache } from "./cache.js";
import { sizesUnder } from "./disk.js";
import { SnapshotFiller } from "./fill.js";
import { isGguf } from "./gguf-files.js";
import { runJob } from "./job.js";
import { DEFAULT_REVISION } from "./names.js";
import type { HubOptions } from "./options.js";
import { Remote } from "./remote.js";
import { selectAdapter } from "./selection.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";
import { formatHubSource, type HubSource, locate } from "./source.js";

async function fetchAdapter({ id, revision = DEFAULT_REVISION }: HubSource, options: HubOptions, job: AbortController) {
  const cache = new RepoCache(cacheDirOf(options), id);
  const known = await cache.commitOf(revision);
  if (known && selectAdapter([...(await sizesUnder(cache.snapshotPath(known))).keys()])) {
    return cache.snapshotPath(known);
  }
  const name = formatHubSource(id, revision);
  if (isOffline(options)) {
    const fault = `The adapter ${name} is not in the cache at ${cacheDirOf(options)}, and offline mode is on.`;
    throw new InferenceError("NOT_FOUND", `${fault} Load it once without the offline option and HF_HUB_OFFLINE.`);
  }
  const remote = new Remote(await connectionOf(options), id, job.signal);
  // The repository may hold a model too, whose cached copy a newer commit would hide.
  const commit = known ?? (await remote.commitOf(revision));
  const listing = (await cache.readListing(commit)) ?? (await remote.listing(commit, revision));
  const paths = selectAdapter([...listing.keys()]);
  if (!paths) {
    const files = "adapter_config.json beside adapter_model.safetensors or adapters.safetensors";
    throw new InferenceError("INVALID_MODEL", `${name} has no ${files}. Use an adapter from PEFT or mlx-lm.`);
  }
  await cache.createSnapshot(commit);
  await cache.writeListing(commit, listing);
  await cache.writeRef(revision, commit);
  await new SnapshotFiller(cache, remote, commit, listing, job).fill(paths, options.onProgress);
  return cache.snapshotPath(commit);
}

/** An adapter's folder. Nothing else in its repository is downloaded, and a cached copy costs no request. */
export function resolveAdapter(source: unknown, options: HubOptions): Promise<string> {
  return runJob(options.signal, async (job) => {
    const name = nonEmptyString(source, "source");
    const found = await locate(name);
    if (isGguf("id" in found ? (found.file ?? "") : name)) {
      throw new InferenceError("UNSUPPORTED", `${name} is GGUF. Use an adapter from PEFT or mlx-lm.`);
    }
    return "id" in found ? fetchAdapter(found, options, job) : found.folder;
  });
}
