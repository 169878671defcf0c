import { onAbort } from "../abort.js";

/** Resolves on Ctrl-C, which aborts `signal`, or on SIGTERM. */
export function untilStopped(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    onAbort(signal, resolve);
    process.once("SIGTERM", () => resolve());
  });
}
