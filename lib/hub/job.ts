import { onAbort } from "../abort.js";
import { InferenceError, messageOf } from "../errors.js";
import { errnoOf } from "./disk.js";

/** The file system's errors become IO_FAILED. */
export function explain(cause: unknown): unknown {
  if (!(cause as NodeJS.ErrnoException | undefined)?.syscall) return cause;
  const wayOut = ["ENOSPC", "EDQUOT"].includes(errnoOf(cause) ?? "")
    ? "The disk is full: free some space and try again, or choose another cacheDir."
    : "Check the path and its permissions, or choose another cacheDir.";
  return new InferenceError("IO_FAILED", `A file operation failed (${messageOf(cause)}). ${wayOut}`, { cause });
}

/** Runs one public call. Whoever aborts `job` first, the caller's signal included, decides what it rejects with. */
export async function runJob<T>(signal: AbortSignal | undefined, work: (job: AbortController) => Promise<T>) {
  signal?.throwIfAborted();
  const job = new AbortController();
  const unwatch = onAbort(signal, () => job.abort(signal?.reason));
  try {
    const result = await work(job);
    job.signal.throwIfAborted();
    return result;
  } catch (error) {
    job.signal.throwIfAborted();
    throw explain(error);
  } finally {
    unwatch();
  }
}

/** Stops waiting for work that cannot be cancelled. */
export function untilAborted<T>(pending: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    pending.then(resolve, reject).finally(onAbort(signal, abort));
  });
}
