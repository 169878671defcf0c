import type { HubOptions } from "./options.js";

const INTERVAL_MS = 100;

/** Sums the progress of several files into reports that are spaced out and never go back. */
export class DownloadProgress {
  private readonly furthest = new Map<string, number>();
  private reportedAt = -Infinity;

  constructor(
    private readonly totalBytes: number,
    private loadedBytes: number,
    private readonly onProgress: HubOptions["onProgress"],
    private readonly job: AbortController,
  ) {}

  update(path: string, bytes: number): void {
    const gained = bytes - (this.furthest.get(path) ?? 0);
    if (gained <= 0) return;
    this.furthest.set(path, bytes);
    this.loadedBytes += gained;
    // The report of 100% is left to the caller, for when every file is verified.
    if (this.loadedBytes < this.totalBytes && performance.now() - this.reportedAt >= INTERVAL_MS) this.report();
  }

  report(): void {
    const { onProgress, loadedBytes, totalBytes, job } = this;
    if (job.signal.aborted) return;
    this.reportedAt = performance.now();
    try {
      Promise.resolve(onProgress?.({ phase: "download", loadedBytes, totalBytes })).catch((error) => job.abort(error));
    } catch (error) {
      job.abort(error);
    }
  }
}
