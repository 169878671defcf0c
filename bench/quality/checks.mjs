// A check's `prepare` computes its references. It returns the model to load, and `judge`, which gives the findings.
import { readFileSync } from "node:fs";
import { megabytes } from "../markdown.mjs";
import { gguf, ggufTensorBytes, mlxCheckpoint, snapshot } from "../setup/models.mjs";
import { corpus, exactLogits, llamaPerplexity, llamaTokens } from "./references.mjs";
import { allLogits, KL_LIMIT, meanDivergence, perplexity } from "./scores.mjs";
import { vocabularies } from "./vocabularies.mjs";

const SIZE_ALLOWANCE = 1.03;
const CONTROL_TOLERANCE = 0.005;
const DEFAULT_CHUNKS = { "135M": 24, "360M": 24, "1.7B": 12 };

async function corpusPerplexity(model, chunks) {
  return perplexity(model, await model.tokenize(readFileSync(corpus(), "utf8"), { raw: true }), chunks);
}

function fourBit(size, { chunks = DEFAULT_CHUNKS[size], threads }) {
  const peerBytes = ggufTensorBytes(size, "Q4_0");
  const peer = llamaPerplexity(size, "Q4_0", chunks, threads);
  async function judge(model) {
    const { weightBytes } = model.info;
    const ours = await corpusPerplexity(model, chunks);
    return [
      {
        measure: "size",
        ours: megabytes(weightBytes),
        limit: `${megabytes(peerBytes)} × ${SIZE_ALLOWANCE}`,
        met: weightBytes <= SIZE_ALLOWANCE * peerBytes,
      },
      { measure: `perplexity, ${chunks} chunks`, ours: ours.toFixed(4), limit: peer.toFixed(4), met: ours <= peer },
    ];
  }
  return { source: snapshot(size), quantize: 4, judge };
}

/** With the same weights on both sides, a gap beyond rounding means that the tokens or the windows differ. */
function control(size, { chunks = DEFAULT_CHUNKS[size], threads }, type = "F16") {
  const peer = llamaPerplexity(size, type, chunks, threads);
  async function judge(model) {
    const ours = await corpusPerplexity(model, chunks);
    const limit = `${peer.toFixed(4)} ± ${100 * CONTROL_TOLERANCE}%`;
    const met = Math.abs(ours / peer - 1) <= CONTROL_TOLERANCE;
    return [{ measure: `perplexity, ${chunks} chunks`, ours: ours.toFixed(4), limit, met }];
  }
  return { source: snapshot(size), judge };
}

function sameFile(size, type, settings) {
  const peer = llamaTokens(size, type);
  // llama.cpp's own rounding of the inputs to K-quants costs more than the tolerance, so it gets the weights as floats.
  const { judge: judgePerplexity } = control(size, settings, `${type}-expanded`);
  async function judge(model) {
    const ids = await model.tokenize(readFileSync(corpus(), "utf8"), { raw: true });
    const wrong = peer.filter((id, i) => ids[i] !== id).length + Math.max(0, ids.length - peer.length);
    const tokens = { measure: `tokens that differ, of ${peer.length}`, ours: wrong, limit: 0, met: wrong === 0 };
    return [tokens, ...(await judgePerplexity(model))];
  }
  return { source: gguf(size, type), judge };
}

async function klFinding(model, windows) {
  const ours = await meanDivergence(model, windows);
  return [{ measure: "mean KL", ours: ours.toFixed(5), limit: KL_LIMIT, met: ours <= KL_LIMIT }];
}

function kernels(size) {
  const windows = exactLogits(size);
  return { source: mlxCheckpoint(size), judge: (model) => klFinding(model, windows) };
}

/** This counts the rounding of the weights too, so it bounds what the kernels add. */
function eightBit(size, { threads }) {
  async function judge(model) {
    const { loadModel } = await import("mlx-inference");
    const float = await loadModel(snapshot(size), { threads, device: "cpu" });
    const windows = [];
    for (const { ids } of exactLogits(size)) windows.push({ ids, logits: await allLogits(float, ids) });
    await float.dispose();
    return klFinding(model, windows);
  }
  return { source: snapshot(size), quantize: 8, judge };
}

export const CHECKS = [
  { name: "SmolLM2-360M kernels against exact float32", prepare: () => kernels("360M") },
  { name: "SmolLM2-360M 8-bit kernels against 16-bit", prepare: (settings) => eightBit("360M", settings) },
  { name: "SmolLM2-360M 4-bit against Q4_0", prepare: (settings) => fourBit("360M", settings) },
  { name: "SmolLM2-1.7B 4-bit against Q4_0", prepare: (settings) => fourBit("1.7B", settings) },
  { name: "SmolLM2-360M 16-bit against F16", prepare: (settings) => control("360M", settings) },
  ...["135M", "1.7B"].map((size) => ({
    name: `SmolLM2-${size} GGUF Q4_K_M against llama.cpp`,
    prepare: (settings) => sameFile(size, "Q4_K_M", settings),
  })),
  { name: "GGUF vocabularies against their originals", prepare: vocabularies },
];
