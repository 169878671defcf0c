// Contenders for the rows about the prefix cache and the KV encodings, which have no peer.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { executeScript } from "../command.mjs";
import { corpus } from "../quality/references.mjs";
import { snapshot } from "../setup/models.mjs";
import { benchFile } from "../setup/workspace.mjs";
import * as generators from "./contenders.mjs";

const runJob = (job) => executeScript(benchFile("measure/ours-cache.mjs"), job);

/** Each of the three is a process of its own, and times its answer to the same question. */
function timeSecondQuestion(job) {
  const dir = mkdtempSync(join(tmpdir(), "mlx-inference-bench-"));
  try {
    const cold = runJob({ ...job, prefixCache: false });
    const cached = runJob({ ...job, prefixCache: { dir }, askFirst: true });
    return { value: cached.firstTokenMs, cold, cached, restarted: runJob({ ...job, prefixCache: { dir } }) };
  } finally {
    rmSync(dir, { recursive: true });
  }
}

export function ours(row, threads) {
  const { work, size, quantize, promptTokens, encoding } = row;
  const job = { work, source: snapshot(size), text: corpus(), quantize, threads, promptTokens, encoding };
  if (work === "prefix") return { name: "ours", run: () => timeSecondQuestion(job) };
  const speed = generators.ours({ ...row, work: "decode" }, threads);
  let quality;
  return {
    name: "ours",
    run() {
      quality ??= runJob(job);
      return { ...speed.run(), ...quality };
    },
  };
}

export const peers = () => [];
