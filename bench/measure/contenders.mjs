// A contender has a `name`, and `run()` takes one sample: { value }, in tok/s or for a load in seconds, with
// `weightBytes` and `peakBytes` where known. Making a contender sets up all that it needs, so that no run does.
import { execute, executeScript } from "../command.mjs";
import { llamaTool, nodeLlamaCpp } from "../setup/llama-cpp.mjs";
import { gguf, mlxCheckpoint, snapshot } from "../setup/models.mjs";
import { benchFile } from "../setup/workspace.mjs";

function sourceOf({ work, size, ggufType, loadsGguf }) {
  if (loadsGguf) return gguf(size, ggufType);
  return work === "load" ? mlxCheckpoint(size) : snapshot(size);
}

export function ours(row, threads) {
  const { work, quantize, promptTokens, decodeTokens, requests, encoding } = row;
  const job = { work, source: sourceOf(row), quantize, threads, promptTokens, decodeTokens, requests, encoding };
  return { name: "ours", run: () => executeScript(benchFile("measure/ours.mjs"), job) };
}

/** The peer, once for each of its settings that may be the fastest. */
export function peers(row, threads) {
  if (row.bandwidthTarget) return [];
  if (row.work === "load") return [nodeLlamaCppLoad(row, threads)];
  return row.flashAttention.map((setting) => (row.work === "batch" ? batchedBench : llamaBench)(row, setting, threads));
}

function nodeLlamaCppLoad({ size, ggufType }, threads) {
  const job = { installation: nodeLlamaCpp(), modelPath: gguf(size, ggufType), threads };
  return { name: "node-llama-cpp", run: () => executeScript(benchFile("measure/node-llama-cpp.mjs"), job) };
}

function llamaBench({ work, size, ggufType, promptTokens, decodeTokens }, flashAttention, threads) {
  const program = llamaTool("llama-bench");
  const test = work === "prefill" ? ["-p", promptTokens, "-n", 0] : ["-p", 0, "-n", decodeTokens, "-d", promptTokens];
  const args = ["-m", gguf(size, ggufType), ...test, "-t", threads, "-fa", flashAttention, "-ngl", 0, "-r", 1];
  return {
    name: `llama.cpp ${ggufType}, flash attention ${flashAttention}`,
    run() {
      const [result] = JSON.parse(execute(program, [...args, "-o", "json"]).stdout);
      return { value: result.avg_ts, weightBytes: result.model_size };
    },
  };
}

function batchedBench({ size, ggufType, promptTokens, decodeTokens, requests }, flashAttention, threads) {
  const program = llamaTool("llama-batched-bench");
  const test = ["-npp", promptTokens, "-ntg", decodeTokens, "-npl", requests];
  const context = ["-c", requests * (promptTokens + decodeTokens), "-fa", flashAttention];
  const args = ["-m", gguf(size, ggufType), ...test, ...context, "-t", threads, "-tb", threads, "-ngl", 0];
  return {
    name: `llama-batched-bench ${ggufType}, flash attention ${flashAttention}`,
    run() {
      const [line] = execute(program, [...args, "--output-format", "jsonl"]).stdout.match(/^\{.*\}$/m);
      return { value: JSON.parse(line).speed_tg };
    },
  };
}
