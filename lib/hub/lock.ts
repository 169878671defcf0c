import { randomUUID } from "node:crypto";
import { mkdir, rename, rm, rmdir, utimes, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, namesIn, statIfAny } from "./disk.js";

// A lock is a folder that holds one file, named for its owner. A rename replaces an empty folder but not a full one,
// so of the waiters that delete a dead owner's file, exactly one gets the lock.

const POLL_MS = 100;
const HEARTBEAT_MS = 2_000;
const STALE_MS = 30_000;

/** Runs `work` once no other thread or process holds the lock, calling `onWait` now and then until that time. */
export async function withLock(
  path: string,
  signal: AbortSignal,
  onWait: () => Promise<void>,
  work: () => Promise<void>,
): Promise<void> {
  const owner = `${process.pid}@${thisHost()}@${randomUUID()}`;
  while ((await isHeld(path)) || !(await claim(path, owner))) {
    await onWait();
    await sleep(POLL_MS, undefined, { signal });
  }
  const ownerPath = join(path, owner);
  // This fails if we were suspended for so long that the lock was taken over, which fetchBlob tolerates.
  const heartbeat = setInterval(() => utimes(ownerPath, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS).unref();
  try {
    await work();
  } finally {
    clearInterval(heartbeat);
    await rm(ownerPath, { force: true });
    await rmdir(path).catch(() => {}); // The next owner may have moved in.
  }
}

function thisHost(): string {
  return encodeURIComponent(hostname());
}

async function claim(path: string, owner: string): Promise<boolean> {
  const draft = `${path}.${randomUUID()}`;
  await mkdir(draft, { recursive: true });
  try {
    await writeFile(join(draft, owner), "");
    await rename(draft, path);
    return true;
  } catch (error) {
    await rm(draft, { recursive: true, force: true });
    if (["ENOTEMPTY", "EEXIST"].includes(errnoOf(error) ?? "")) return false;
    throw error;
  }
}

/** Evicts an owner that has died or fallen silent. */
async function isHeld(path: string): Promise<boolean> {
  for (const owner of await namesIn(path)) {
    const [pid, host] = owner.split("@");
    const beat = (await statIfAny(join(path, owner)))?.mtimeMs ?? 0;
    if (Date.now() - beat < STALE_MS && (host !== thisHost() || isRunning(Number(pid)))) return true;
    await rm(join(path, owner), { force: true });
  }
  return false;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}
