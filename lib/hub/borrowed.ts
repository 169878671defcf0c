// Many Whisper checkpoints have no tokenizer.json: mlx-community's never do. They borrow that of one of OpenAI's.

import { join } from "node:path";
import { InferenceError } from "../errors.js";
import { readConfig } from "../model-files.js";
import { RepoCache } from "./cache.js";
import { sizesUnder, statIfAny } from "./disk.js";
import { SnapshotFiller } from "./fill.js";
import { runJob } from "./job.js";
import { DEFAULT_REVISION } from "./names.js";
import type { HubOptions } from "./options.js";
import { Remote } from "./remote.js";
import { TOKENIZER } from "./selection.js";
import { cacheDirOf, connectionOf, isOffline } from "./settings.js";

/** By the size of the vocabulary. */
const LENDERS = new Map<unknown, string>([
  [51_864, "openai/whisper-tiny.en"],
  [51_865, "openai/whisper-tiny"],
  [51_866, "openai/whisper-large-v3-turbo"],
]);

/** mlx-community's older conversions name no model_type. */
export function isWhisper(config: Record<string, unknown>): boolean {
  return config.model_type === "whisper" || (config.model_type === undefined && "n_mels" in config);
}

/** The repository whose tokenizer the checkpoint in this folder needs, if any. A damaged config is left to its loader. */
export async function lenderFor(folder: string): Promise<string | undefined> {
  if (await statIfAny(join(folder, TOKENIZER))) return undefined;
  const config = await readConfig(join(folder, "config.json")).catch(() => undefined);
  return config && isWhisper(config) ? LENDERS.get(config.n_vocab ?? config.vocab_size) : undefined;
}

/** Any commit will do, since a vocabulary never changes. */
export async function findLent(lender: RepoCache): Promise<string | undefined> {
  for (const commit of await lender.commits()) {
    if (await statIfAny(lender.snapshotPath(commit, TOKENIZER))) return lender.snapshotPath(commit);
  }
  return undefined;
}

/** Whether a snapshot is there only for its tokenizer, and so is not a model that someone began to download. */
export async function isOnlyLent(cache: RepoCache, commit: string): Promise<boolean> {
  if (![...LENDERS.values()].includes(cache.id) || (await cache.readListing(commit))) return false;
  return [...(await sizesUnder(cache.snapshotPath(commit))).keys()].every((path) => path === TOKENIZER);
}

async function borrow(lender: RepoCache, options: HubOptions, job: AbortController): Promise<string> {
  if (isOffline(options)) throw new InferenceError("NOT_FOUND", "It is not in the cache, and offline mode is on.");
  const remote = new Remote(await connectionOf(options), lender.id, job.signal);
  const commit = await remote.commitOf(DEFAULT_REVISION);
  const listing = await remote.listing(commit, DEFAULT_REVISION);
  if (!listing.has(TOKENIZER)) throw new InferenceError("NOT_FOUND", "That repository has none either.");
  await lender.createSnapshot(commit);
  // Without progress, which would start again from zero after the weights.
  await new SnapshotFiller(lender, remote, commit, listing, job).fill([TOKENIZER], undefined);
  return lender.snapshotPath(commit);
}

/** The folder that holds the tokenizer for the checkpoint in `folder`: usually that same one. */
export function tokenizerFolderOf(folder: string, options: HubOptions): Promise<string> {
  return runJob(options.signal, async (job) => {
    const id = await lenderFor(folder);
    if (!id) return folder;
    const lender = new RepoCache(cacheDirOf(options), id);
    try {
      return (await findLent(lender)) ?? (await borrow(lender, options, job));
    } catch (cause) {
      if (!(cause instanceof InferenceError)) throw cause;
      const message = `${folder} has no ${TOKENIZER}, so it needs that of ${id}. ${cause.message}`;
      throw new InferenceError(cause.code, `${message} Load it once online, or copy that file into it.`, { cause });
    }
  });
}
