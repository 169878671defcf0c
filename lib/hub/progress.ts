import type { HubOptions } from "./options.js";

const INTERVAL_MS = 100;

/** Sums the progress of several files into reports that are spaced out and never go back. */
export class DownloadProgress {
  private readonly furthest = new Map<string, number>();
  private reportedAt = -Infinity;
  private reportedBytes = 0;

  constructor(
    private readonly totalBytes: number,
    private loadedBytes: number,
    private readonly onProgress: HubOptions["onProgress"],
    private readonly job: AbortController,
  ) {}

  update(path: string, bytes: number): void {
    const gained = Math.max(0, bytes - (this.furthest.get(path) ?? 0));
    if (gained > 0) this.furthest.set(path, bytes);
    this.loadedBytes += gained;
    const due = this.loadedBytes > this.reportedBytes && performance.now() - this.reportedAt >= INTERVAL_MS;
    // The report of 100% is left to the caller, for when every file is verified.
    if (due && this.loadedBytes < this.totalBytes) this.report();
  }

  report(): void {
    const { onProgress, loadedBytes, totalBytes, job } = this;
    if (job.signal.aborted) return;
    this.reportedAt = performance.now();
    this.reportedBytes = loadedBytes;
    try {
      Promise.resolve(onProgress?.({ phase: "download", loadedBytes, totalBytes })).catch((error) => job.abort(error));
    } catch (error) {
      job.abort(error);
    }
  }
}
