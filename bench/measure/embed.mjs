// One measurement of an embedder: transformers.js if its `installation` is given, and otherwise mlx-inference.
import { createRequire } from "node:module";
import { join } from "node:path";
import { median } from "../median.mjs";

const { installation, source, threads, batchSize, texts } = JSON.parse(process.argv[2]);
const PASSES = 3;

async function loadOurs() {
  const { loadEmbedder } = await import("mlx-inference");
  const embedder = await loadEmbedder(source, { quantize: 8, threads, device: "cpu" });
  return () => embedder.embed(texts);
}

async function loadPeer() {
  const { pipeline } = createRequire(join(installation, "package.json"))("@huggingface/transformers");
  const settings = { dtype: "q8", local_files_only: true, session_options: { intraOpNumThreads: threads } };
  const extract = await pipeline("feature-extraction", source, settings);
  // Texts of like length waste the least on padding.
  const order = [...texts.keys()].sort((a, b) => texts[a].length - texts[b].length);
  return async () => {
    const vectors = [];
    for (let start = 0; start < order.length; start += batchSize) {
      const indices = order.slice(start, start + batchSize);
      const batch = indices.map((index) => texts[index]);
      const { data, dims } = await extract(batch, { pooling: "mean", normalize: true });
      for (const [row, index] of indices.entries()) vectors[index] = data.subarray(row * dims[1], (row + 1) * dims[1]);
    }
    return vectors;
  };
}

const embedAll = await (installation ? loadPeer() : loadOurs());
const vectors = await embedAll();
const speeds = [];
for (let pass = 0; pass < PASSES; pass++) {
  const start = performance.now();
  await embedAll();
  speeds.push((1000 * texts.length) / (performance.now() - start));
}
const peakBytes = 1024 * process.resourceUsage().maxRSS;
console.log(JSON.stringify({ value: median(speeds), peakBytes, vectors: vectors.map((vector) => [...vector]) }));
