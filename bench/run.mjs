import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { positiveInteger, select } from "./flags.mjs";
import { bandwidthProgram, readBandwidth } from "./measure/bandwidth.mjs";
import { ours, peers } from "./measure/contenders.mjs";
import { report } from "./report.mjs";
import { ROWS } from "./rows.mjs";
import { NODE_LLAMA_CPP_VERSION } from "./setup/llama-cpp.mjs";

const USAGE = `Measures mlx-inference beside llama.cpp on the CPU, and prints a Markdown table.

  --only TEXT    Only the rows whose name contains this, such as "360M 4-bit" or "load"
  --runs N       Samples of each contender, interleaved; the median is kept (default 3)
  --threads N    For both sides (default: all)
  --skip-peer    Measure only ours
  --setup-only   Build and convert what is missing, and stop

The first run builds llama.cpp and converts the models. It needs git, CMake, a C++ compiler and Python 3.11 or later.

  MLX_INFERENCE_BENCH_DIR      Where all that is kept (default .cache/bench)
  MLX_INFERENCE_BENCH_PYTHON   A Python that already has scripts/oracles/requirements.txt`;

function measure(row, contenders, runs) {
  // Fills the page cache.
  if (row.work === "load") for (const contender of contenders) contender.run();
  const entries = contenders.map((contender) => ({ ...contender, samples: [] }));
  for (let round = 1; round <= runs; round++) {
    for (const { name, run, samples } of entries) {
      samples.push(run());
      console.error(`${row.name}, run ${round}, ${name}: ${samples.at(-1).value.toFixed(2)}`);
    }
  }
  return { row, entries };
}

function main(flags) {
  const runs = positiveInteger("runs", flags.runs);
  const threads = positiveInteger("threads", flags.threads);
  const plan = select(ROWS, flags.only).map((row) => ({
    row,
    contenders: [ours(row, threads), ...(flags["skip-peer"] ? [] : peers(row, threads))],
  }));
  bandwidthProgram();
  if (flags["setup-only"]) return;

  const bandwidthBefore = readBandwidth(threads);
  const results = plan.map(({ row, contenders }) => measure(row, contenders, runs));
  const bandwidth = Math.max(bandwidthBefore, readBandwidth(threads));
  const peerVersion = flags["skip-peer"] ? "" : `, llama.cpp from node-llama-cpp ${NODE_LLAMA_CPP_VERSION}`;
  console.log(`${cpus()[0].model}, ${threads} threads, median of ${runs}${peerVersion}.`);
  console.log(report(results, bandwidth));
}

const { values } = parseArgs({
  options: {
    only: { type: "string", default: "" },
    runs: { type: "string", default: "3" },
    threads: { type: "string", default: String(availableParallelism()) },
    "skip-peer": { type: "boolean" },
    "setup-only": { type: "boolean" },
    help: { type: "boolean" },
  },
});
if (values.help) console.log(USAGE);
else main(values);
