import type { HubOptions } from "../index.js";
import { formatBytes, type Output } from "./terminal.js";

type OnProgress = NonNullable<HubOptions["onProgress"]>;

const CLEAR_LINE = "\r\x1b[K";
const LABELS = { download: "Downloading", load: "Loading" };
const BAR_CELLS = 30;

/** Shows the progress of `work`: a bar on a terminal, erased at the end, and elsewhere a line for each tenth downloaded. */
export async function withProgress<T>(work: (onProgress: OnProgress) => Promise<T>, output: Output = process.stderr) {
  let loggedTenths = -1;
  try {
    return await work(({ phase, loadedBytes, totalBytes }) => {
      const share = totalBytes > 0 ? loadedBytes / totalBytes : 1;
      const percent = `${Math.floor(share * 100)}%`.padStart(4);
      const figures = `${percent}  ${formatBytes(loadedBytes)} of ${formatBytes(totalBytes)}`;
      if (output.isTTY) {
        // A line that wrapped could not be redrawn.
        const width = (output.columns || 80) - 1;
        const cells = Math.max(0, Math.min(BAR_CELLS, width - 40));
        const bar = "█".repeat(Math.round(share * cells)).padEnd(cells, "░");
        output.write(CLEAR_LINE + `${LABELS[phase]} ${bar} ${figures}`.slice(0, width));
      } else if (phase === "download" && Math.floor(share * 10) > loggedTenths) {
        loggedTenths = Math.floor(share * 10);
        output.write(`${LABELS[phase]} ${figures}\n`);
      }
    });
  } finally {
    if (output.isTTY) output.write(CLEAR_LINE);
  }
}
