import { on } from "node:events";
import { InferenceError, messageOf } from "../errors.js";
import { startThread } from "../text/worker-client.js";
import { type AudioFile, ForeignFormat } from "./file.js";
import type { Piece } from "./pcm.js";
import type { Compressed } from "./sniff.js";
import type { Job, Report } from "./worker.js";

function threadFailure(cause: unknown): never {
  const advice = "If you use a bundler, keep mlx-inference out of the bundle.";
  throw new InferenceError("INTERNAL", `The audio decoder's thread failed: ${messageOf(cause)}. ${advice}`, { cause });
}

/** Decodes and resamples on a thread of its own, which stays a piece ahead of the reader and gets its bytes from here. */
export async function* decodeOnThread(
  file: AudioFile,
  kind: Compressed,
  start: number,
  signal: AbortSignal,
): AsyncGenerator<Piece, void> {
  signal.throwIfAborted();
  const worker = startThread("audio/worker.js", "audio decoder", {
    name: file.name,
    size: file.size,
    kind,
    start,
  } satisfies Job);
  // For an error that comes after the reader has left.
  worker.on("error", () => {});
  try {
    const reports = on(worker, "message", { signal });
    for (;;) {
      const [report]: [Report] = (await reports.next().catch(threadFailure)).value;
      if (report.type === "end") return;
      if (report.type === "foreign") throw new ForeignFormat(report.description);
      if (report.type === "error") throw new InferenceError(report.code, report.message);
      if (report.type === "read") {
        const bytes = new Uint8Array(await file.fetch(report.start, report.length));
        worker.postMessage(bytes, [bytes.buffer]);
      } else {
        worker.postMessage(null);
        worker.unref();
        yield report;
        worker.ref();
      }
    }
  } finally {
    worker.ref();
    await worker.terminate();
  }
}
