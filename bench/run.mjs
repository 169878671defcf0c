import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { cacheReport } from "./cache-report.mjs";
import { positiveInteger, select } from "./flags.mjs";
import { bandwidthProgram, readBandwidth } from "./measure/bandwidth.mjs";
import * as caches from "./measure/caches.mjs";
import * as generators from "./measure/contenders.mjs";
import * as transcribers from "./measure/transcribers.mjs";
import { report } from "./report.mjs";
import { ROWS } from "./rows.mjs";
import { NODE_LLAMA_CPP_VERSION } from "./setup/llama-cpp.mjs";
import { fasterWhisperVersion, WHISPER_CPP_VERSION } from "./setup/whisper.mjs";
import { speechReport } from "./speech-report.mjs";

const USAGE = `Measures mlx-inference beside llama.cpp, faster-whisper and whisper.cpp on the CPU, and prints Markdown.

  --only TEXT    Only the rows whose name contains this, such as "360M 4-bit", "load", "KV", "Whisper" or "11 s, greedy"
  --runs N       Samples of each contender, interleaved; the median is kept (default 3)
  --threads N    For both sides (default: all)
  --skip-peer    Measure only ours
  --setup-only   Build and convert what is missing, and stop

The first run builds the peers and converts the models. It needs git, CMake, a C++ compiler and Python 3.11 or later.
The Whisper rows also need apt-get, to download Debian's recordings.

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

const isSpeech = ({ work }) => work === "transcribe";
const isCache = ({ work }) => work === "prefix" || work === "encoding";

function planRow(row, threads, skipPeer) {
  const { ours, peers } = isSpeech(row) ? transcribers : isCache(row) ? caches : generators;
  return { row, contenders: [ours(row, threads), ...(skipPeer ? [] : peers(row, threads))] };
}

function main(flags) {
  const runs = positiveInteger("runs", flags.runs);
  const threads = positiveInteger("threads", flags.threads);
  const plan = select(ROWS, flags.only).map((row) => planRow(row, threads, flags["skip-peer"]));
  const text = plan.filter(({ row }) => !isSpeech(row) && !isCache(row));
  const cache = plan.filter(({ row }) => isCache(row));
  const speech = plan.filter(({ row }) => isSpeech(row));
  if (text.length > 0) bandwidthProgram();
  if (flags["setup-only"]) return;

  const measureAll = (part) => part.map(({ row, contenders }) => measure(row, contenders, runs));
  const heading = (peers) =>
    `${cpus()[0].model}, ${threads} threads, median of ${runs}${flags["skip-peer"] || !peers ? "" : `, ${peers}`}.`;
  if (text.length > 0) {
    const bandwidthBefore = readBandwidth(threads);
    const results = measureAll(text);
    const bandwidth = Math.max(bandwidthBefore, readBandwidth(threads));
    console.log(heading(`llama.cpp from node-llama-cpp ${NODE_LLAMA_CPP_VERSION}`));
    console.log(`${report(results, bandwidth)}\n`);
  }
  if (cache.length > 0) {
    const results = measureAll(cache);
    console.log(heading());
    console.log(`${cacheReport(results)}\n`);
  }
  if (speech.length > 0) {
    const results = measureAll(speech);
    console.log(heading(`faster-whisper ${fasterWhisperVersion()}, whisper.cpp ${WHISPER_CPP_VERSION}`));
    console.log(speechReport(results));
  }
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
