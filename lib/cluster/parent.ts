// Within a rank's process.

import type { FromLeader, FromWorker } from "./messages.js";

/** An ordinary exit would wait for the engine's thread, which may be waiting for a peer. */
export function die(): void {
  process.kill(process.pid, "SIGKILL");
}

export function tellParent(message: FromLeader | FromWorker, then?: () => void): void {
  process.send?.(message, undefined, {}, (error) => (error ? die() : then?.()));
}
