import type { LoadProgress } from "../hub/options.js";
import { formatClock } from "../speech/format.js";
import type { TranscribeProgress } from "../speech/transcript.js";
import { formatBytes, type Output } from "./terminal.js";

const LABELS = { download: "Downloading", load: "Loading", convert: "Converting" };

type Progress = (Omit<LoadProgress, "phase"> & { phase: keyof typeof LABELS }) | TranscribeProgress;
type OnProgress = (progress: Progress) => void;

const CLEAR_LINE = "\r\x1b[K";
const BAR_CELLS = 30;
/** A shorter recording is over before a log needs news of it. */
const MIN_LOGGED_SECONDS = 60;

function describe(progress: Progress) {
  if ("phase" in progress) {
    const { phase, loadedBytes: done, totalBytes: total } = progress;
    return { label: LABELS[phase], done, total, show: formatBytes, logged: phase !== "load" };
  }
  const { seconds: done, totalSeconds: total } = progress;
  const show = (seconds: number) => formatClock(seconds, ".").replace(/^00:|\.\d+$/g, "");
  return { label: "Transcribing", done, total, show, logged: total >= MIN_LOGGED_SECONDS };
}

/** Shows the progress of `work`: a bar on a terminal, erased at the end, and elsewhere a line for each tenth of a long job. */
export async function withProgress<T>(work: (onProgress: OnProgress) => Promise<T>, output: Output = process.stderr) {
  const loggedTenths = new Map<string, number>();
  try {
    return await work((progress) => {
      const { label, done, total, show, logged } = describe(progress);
      const share = total > 0 ? done / total : 1;
      const percent = `${Math.floor(share * 100)}%`.padStart(4);
      const figures = `${percent}  ${show(done)} of ${show(total)}`;
      if (output.isTTY) {
        // A line that wrapped could not be redrawn.
        const width = (output.columns || 80) - 1;
        const cells = Math.max(0, Math.min(BAR_CELLS, width - 40));
        const bar = "█".repeat(Math.round(share * cells)).padEnd(cells, "░");
        output.write(CLEAR_LINE + `${label} ${bar} ${figures}`.slice(0, width));
      } else if (logged && Math.floor(share * 10) > (loggedTenths.get(label) ?? -1)) {
        loggedTenths.set(label, Math.floor(share * 10));
        output.write(`${label} ${figures}\n`);
      }
    });
  } finally {
    if (output.isTTY) output.write(CLEAR_LINE);
  }
}
