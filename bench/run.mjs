import { writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { cacheReport } from "./cache-report.mjs";
import { chart } from "./chart.mjs";
import { constraintReport } from "./constraint-report.mjs";
import { draftReport } from "./draft-report.mjs";
import { embeddingReport } from "./embedding-report.mjs";
import { expertReport } from "./expert-report.mjs";
import { positiveInteger, select } from "./flags.mjs";
import { imageReport } from "./image-report.mjs";
import { bandwidthProgram, readBandwidth } from "./measure/bandwidth.mjs";
import * as caches from "./measure/caches.mjs";
import * as constraints from "./measure/constraints.mjs";
import * as generators from "./measure/contenders.mjs";
import * as drafts from "./measure/drafts.mjs";
import * as embedders from "./measure/embedders.mjs";
import * as experts from "./measure/experts.mjs";
import * as transcribers from "./measure/transcribers.mjs";
import * as viewers from "./measure/viewers.mjs";
import { report } from "./report.mjs";
import { ROWS } from "./rows.mjs";
import { TRANSFORMERS_JS_VERSION } from "./setup/embedders.mjs";
import { NODE_LLAMA_CPP_VERSION } from "./setup/llama-cpp.mjs";
import { fasterWhisperVersion, WHISPER_CPP_VERSION } from "./setup/whisper.mjs";
import { speechReport } from "./speech-report.mjs";

const USAGE = `Measures mlx-inference beside llama.cpp, faster-whisper, whisper.cpp and transformers.js on the CPU,
and prints Markdown.

  --only TEXT    Only the rows whose name contains this, such as "360M 4-bit", "KV", "schema", "drafts", "image", "Whisper" or "MiniLM"
  --runs N       Samples of each contender, interleaved; the median is kept (default 3)
  --threads N    For both sides (default: all)
  --skip-peer    Measure only ours
  --chart FILE   Measure only the headline rows, and also draw their ratios as SVG
  --setup-only   Build and convert what is missing, and stop

The first run builds the peers and converts the models. It needs git, CMake, a C++ compiler and Python 3.11 or later.
The Whisper rows also need apt-get, to download Debian's recordings, and the MiniLM row /usr/share/common-licenses.
The 30B row needs 35 GB of disk, and the right to make a memory cgroup.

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

/** One table each: which rows it has, who runs them, the peers' versions, and how it is printed. */
const SECTIONS = [
  {
    works: ["prefill", "decode", "load", "batch"],
    contenders: generators,
    versions: () => `llama.cpp from node-llama-cpp ${NODE_LLAMA_CPP_VERSION}`,
    report,
    needsBandwidth: true,
  },
  { works: ["prefix", "encoding"], contenders: caches, report: cacheReport },
  { works: ["experts"], contenders: experts, report: expertReport },
  { works: ["constrain"], contenders: constraints, report: constraintReport },
  {
    works: ["draft"],
    contenders: drafts,
    versions: () => `llama.cpp from node-llama-cpp ${NODE_LLAMA_CPP_VERSION}`,
    report: draftReport,
  },
  {
    works: ["image"],
    contenders: viewers,
    versions: () => `llama.cpp from node-llama-cpp ${NODE_LLAMA_CPP_VERSION}`,
    report: imageReport,
  },
  {
    works: ["transcribe"],
    contenders: transcribers,
    versions: () => `faster-whisper ${fasterWhisperVersion()}, whisper.cpp ${WHISPER_CPP_VERSION}`,
    report: speechReport,
  },
  {
    works: ["embed"],
    contenders: embedders,
    versions: () => `transformers.js ${TRANSFORMERS_JS_VERSION}`,
    report: embeddingReport,
  },
];

function planSection(section, rows, threads, skipPeer) {
  const { ours, peers } = section.contenders;
  const plan = rows
    .filter(({ work }) => section.works.includes(work))
    .map((row) => ({ row, contenders: [ours(row, threads), ...(skipPeer ? [] : peers(row, threads))] }));
  if (plan.length > 0 && section.needsBandwidth) bandwidthProgram();
  return plan.length > 0 ? [{ ...section, plan }] : [];
}

function main(flags) {
  const runs = positiveInteger("runs", flags.runs);
  const threads = positiveInteger("threads", flags.threads);
  if (flags.chart && flags["skip-peer"]) throw new Error("--chart needs the peers, so leave out --skip-peer.");
  const rows = select(flags.chart ? ROWS.filter((row) => row.headline) : ROWS, flags.only);
  const sections = SECTIONS.flatMap((section) => planSection(section, rows, threads, flags["skip-peer"]));
  if (flags["setup-only"]) return;

  const method = `${cpus()[0].model}, ${threads} threads, median of ${runs}`;
  const measured = [];
  for (const { plan, versions, report, needsBandwidth } of sections) {
    const bandwidth = () => (needsBandwidth ? readBandwidth(threads) : 0);
    const bandwidthBefore = bandwidth();
    const results = plan.map(({ row, contenders }) => measure(row, contenders, runs));
    const peers = flags["skip-peer"] || !versions ? "" : `, ${versions()}`;
    console.log(`${method}${peers}.`);
    console.log(`${report(results, Math.max(bandwidthBefore, bandwidth()))}\n`);
    measured.push(...results);
  }
  if (flags.chart) writeFileSync(flags.chart, chart(measured, method));
}

const { values } = parseArgs({
  options: {
    only: { type: "string", default: "" },
    runs: { type: "string", default: "3" },
    threads: { type: "string", default: String(availableParallelism()) },
    chart: { type: "string" },
    "skip-peer": { type: "boolean" },
    "setup-only": { type: "boolean" },
    help: { type: "boolean" },
  },
});
if (values.help) console.log(USAGE);
else main(values);
