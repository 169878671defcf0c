import { parseArgs } from "node:util";
import { executeScript } from "./command.mjs";
import { positiveInteger, select } from "./flags.mjs";
import { markdownTable, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";
import { python } from "./setup/python.mjs";
import { artifact, benchFile } from "./setup/workspace.mjs";

const USAGE = `Measures mlx-inference beside mlx-lm on the GPU, with our kernels and with MLX's own operations alone, and prints
Markdown. It writes random weights in the shapes of Qwen3 models, 38 GB in all.

  --only TEXT    Only the models whose name contains this, such as "8B 4-bit", "bf16" or "30B"
  --runs N       Samples of each measure, after one that is dropped; the median is kept (default 3)
  --setup-only   Write the weights that are missing, and stop

It shares its folder and its environment variables with run.mjs. Its Python needs mlx-lm, on MLX for this GPU.`;

const DECODE = { label: "decode", requests: 1, promptTokens: 64, decodeTokens: 128 };
const DEEP = { ...DECODE, label: "decode at 4,000", promptTokens: 4000 };
const PREFILL = { label: "prefill 512", requests: 1, promptTokens: 512, decodeTokens: 0 };
const atOnce = (requests) => ({ label: `${requests} at once`, requests, promptTokens: 16, decodeTokens: 128 });
const SAMPLED = { ...DECODE, label: "decode, sampled", sampling: { temperature: 0.6, topK: 20, topP: 0.95 } };

/** Each work has the least ratios to mlx-lm: with our kernels, and without. */
const MODELS = [
  {
    name: "8B 4-bit",
    works: [[DECODE, 2, 1], [SAMPLED], [DEEP], [atOnce(8), 6, 1], [atOnce(32), 10, 1], [PREFILL, 2, 1]],
  },
  {
    name: "8B bf16",
    works: [[DECODE, 1.3, 1], [atOnce(32), 1.2, 0.7], [PREFILL]],
  },
  {
    name: "30B-A3B 4-bit",
    works: [
      [DECODE, 5, 1],
      [PREFILL, 4, 1],
    ],
  },
];

/** A contender can take minutes, so each result is shown as it comes. */
function shown(name, result) {
  console.error(`  ${name}: ${result.samples.map((values) => Math.round(median(values))).join(", ")}`);
  return result;
}

function ours(kernels, job) {
  process.env.MLX_INFERENCE_KERNELS = kernels;
  return shown(`${kernels} ${job.layout ?? ""}`.trim(), executeScript(benchFile("measure/ours-gpu.mjs"), job));
}

function cell(result, peer, index, target) {
  const value = median(result.samples[index]);
  const ratio = value / median(peer.samples[index]);
  return `${Math.round(value)}, ${ratio.toFixed(2)}×${target ? ` (${target}×, ${verdict(ratio >= target)})` : ""}`;
}

function main(flags) {
  const runs = positiveInteger("runs", flags.runs);
  const rows = [];
  let card;
  for (const { name, works } of select(MODELS, flags.only)) {
    const source = artifact(`models/qwen3 ${name}`, (path) => python(benchFile("setup/random_qwen3.py"), name, path));
    if (flags["setup-only"]) continue;
    console.error(`Measuring ${name}`);
    const job = { source, runs, works: works.map(([work]) => work) };
    const fast = ours(process.platform === "darwin" ? "metal" : "cuda", job);
    const peer = shown("mlx-lm", JSON.parse(python(benchFile("measure/run_mlx_lm.py"), JSON.stringify(job))));
    const [stock, paged] = [undefined, "paged"].map((layout) => ours("mlx", { ...job, layout }));
    card = peer.card;
    for (const [i, [{ label }, target, stockTarget]] of works.entries()) {
      rows.push({
        Work: `Qwen3-${name}, ${label}`,
        "mlx-lm, tok/s": Math.round(median(peer.samples[i])),
        "Our kernels": cell(fast, peer, i, target),
        "MLX's operations": cell(stock, peer, i, stockTarget),
        "The same, paged": cell(paged, peer, i, stockTarget),
      });
    }
    const start = ({ load, firstReply }) => `${load.toFixed(1)} + ${firstReply.toFixed(1)} s`;
    const [, ...columns] = Object.keys(rows[0]);
    const starts = [peer, fast, stock, paged].map((result, i) => [columns[i], start(result)]);
    rows.push({ Work: `Qwen3-${name}, load + first reply`, ...Object.fromEntries(starts) });
  }
  if (rows.length > 0) console.log(`${card}\n\n${markdownTable(rows)}`);
}

const { values } = parseArgs({
  options: {
    only: { type: "string", default: "" },
    runs: { type: "string", default: "3" },
    "setup-only": { type: "boolean" },
    help: { type: "boolean" },
  },
});
if (values.help) console.log(USAGE);
else main(values);
