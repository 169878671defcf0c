import { randomUUID } from "node:crypto";
import { mkdir, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { InferenceError, messageOf } from "./errors.js";
import { ifAny, statIfAny } from "./hub/disk.js";
import { withLock } from "./hub/lock.js";

const remove = (path: string) => rm(path, { recursive: true, force: true });

async function requireVacant(path: string): Promise<void> {
  const found = await statIfAny(path);
  if (!found) return;
  if (!found.isDirectory() || (await readdir(path)).length > 0) {
    throw new InferenceError("INVALID_ARGUMENT", `${path} already exists. Name a new or an empty folder.`);
  }
  if (found.dev !== (await stat(dirname(path))).dev) {
    throw new InferenceError("INVALID_ARGUMENT", `${path} is a mount point. Name a new folder inside it.`);
  }
}

/** Otherwise a power cut could keep the rename and lose the contents. */
async function flush(folder: string): Promise<void> {
  for (const name of await readdir(folder, { recursive: true })) {
    const file = await open(join(folder, name));
    await file.sync().finally(() => file.close());
  }
}

/** Under the lock, any other draft is that of a process that died. */
async function buildLocked(
  target: string,
  drafts: string,
  signal: AbortSignal,
  fill: (draft: string) => Promise<void>,
) {
  await remove(drafts);
  await requireVacant(target);
  // A name of its own, so that a process that lost the lock while suspended cannot publish another's draft.
  const draft = join(drafts, randomUUID());
  try {
    await mkdir(draft, { recursive: true });
    await fill(draft);
    await flush(draft);
    signal.throwIfAborted();
    await rename(draft, target);
  } finally {
    await remove(drafts);
  }
}

/** Has `fill` write a hidden folder beside `destination`, and renames it. It settles only once nothing else is left. */
export async function buildFolder(destination: string, signal: AbortSignal, fill: (draft: string) => Promise<void>) {
  try {
    const target = (await ifAny(realpath(destination))) ?? destination;
    await requireVacant(target);
    const hidden = join(dirname(target), `.${basename(target)}.building`);
    const build = () => buildLocked(target, hidden, signal, fill);
    await withLock(`${hidden}.lock`, signal, async () => {}, build);
  } catch (cause) {
    signal.throwIfAborted();
    if (!(cause as NodeJS.ErrnoException | undefined)?.syscall) throw cause;
    const wayOut = "Check the paths, their permissions and the free space.";
    throw new InferenceError("IO_FAILED", `Cannot write ${destination} (${messageOf(cause)}). ${wayOut}`, { cause });
  }
}
