// Contenders for the rows about experts on disk.
import { join } from "node:path";
import { executeScript } from "../command.mjs";
import { corpus } from "../quality/references.mjs";
import { llamaTool } from "../setup/llama-cpp.mjs";
import { snapshot } from "../setup/models.mjs";
import { python } from "../setup/python.mjs";
import { artifact, benchFile, fixedFolder } from "../setup/workspace.mjs";
import { diskBandwidth } from "./bandwidth.mjs";
import { executeCapped } from "./capped.mjs";

const SCRIPT = benchFile("measure/ours-experts.mjs");
/** 24 layers of 32, each three matrices of 512 × 1024 at 4.5 bits. */
const GRANITE_EXPERT_BYTES = 24 * 32 * 3 * 512 * 1024 * (4.5 / 8);

function granite({ quantize, promptTokens, decodeTokens }, threads, share) {
  const dir = fixedFolder("experts", () => {});
  const experts = share && { cacheBytes: Math.ceil(share * GRANITE_EXPERT_BYTES), dir };
  const job = { source: snapshot("granite"), quantize, threads, experts, text: corpus(), promptTokens, decodeTokens };
  // The first round fills the cache.
  return {
    name: share ? `${100 * share}% cached` : "resident",
    share,
    run: () => executeScript(SCRIPT, { ...job, rounds: 2 }),
  };
}

function large({ memoryBytes, cacheBytes, promptTokens, decodeTokens }, threads) {
  const source = artifact("models/qwen3-moe", (path) =>
    python(benchFile("setup/random_qwen3.py"), "30B-A3B 4-bit", path),
  );
  const weights = join(source, "model.safetensors");
  const job = { source, threads, experts: { cacheBytes }, text: corpus(), promptTokens, decodeTokens, rounds: 1 };
  function run() {
    const before = diskBandwidth(weights);
    const { stdout } = executeCapped(memoryBytes, weights, process.execPath, [SCRIPT, JSON.stringify(job)]);
    return { ...JSON.parse(stdout), bandwidth: (before + diskBandwidth(weights)) / 2 };
  }
  return { name: "ours", run };
}

export const ours = (row, threads) => (row.memoryBytes ? large(row, threads) : granite(row, threads));

export function peers(row, threads) {
  if (!row.memoryBytes) return row.shares.map((share) => granite(row, threads, share));
  const file = artifact("models/qwen3-moe.gguf", (path) => python(benchFile("setup/random_mixture_gguf.py"), path));
  const program = llamaTool("llama-bench");
  // Repacking would copy the weights out of the mapped file.
  const args = ["-m", file, "-p", 0, "-n", 16, "-t", threads, "-ngl", 0, "-r", 1, "--repack", 0, "-o", "json"];
  const run = () => ({ value: JSON.parse(executeCapped(row.memoryBytes, file, program, args).stdout)[0].avg_ts });
  return [{ name: "llama.cpp Q4_0, mapped", run }];
}
