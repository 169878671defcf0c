import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeEach } from "vitest";

/** Real speech with transcripts, from Debian's pocketsphinx-testdata. */
export const SPEECH_DATA = "/usr/share/pocketsphinx/test/data";

type Tool = "ffmpeg" | "sox" | "espeak-ng" | "pocketsphinx-testdata";

function installed(tool: Tool): boolean {
  if (tool === "pocketsphinx-testdata") return existsSync(SPEECH_DATA);
  return (process.env.PATH ?? "").split(delimiter).some((folder) => existsSync(join(folder, tool)));
}

/**
 * Call it at the top of a file or a `describe`. If a tool is missing, the tests there are skipped with that reason, or fail
 * when CI is set. Returns whether all are present, for setup that runs outside the tests.
 */
export function needs(...tools: Tool[]): boolean {
  const missing = tools.filter((tool) => !installed(tool));
  if (missing.length === 0) return true;
  const reason = `Install ${missing.join(" and ")} to run this test.`;
  beforeEach((context) => {
    if (process.env.CI) throw new Error(reason);
    context.skip(reason);
  });
  return false;
}
