// The contenders of an embedding row. A sample's `value` is in texts a second, and `cosine` is that of its worst vector.
import { executeScript } from "../command.mjs";
import { embedderSnapshot, exactVectors, onnxSnapshot, paragraphs, transformersJs } from "../setup/embedders.mjs";
import { benchFile } from "../setup/workspace.mjs";

const BATCH_SIZES = [1, 4, 16, 64];

const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);

function contender(name, { model }, job) {
  const exact = exactVectors(model);
  function run() {
    const { vectors, ...sample } = executeScript(benchFile("measure/embed.mjs"), { ...job, texts: paragraphs() });
    return { ...sample, cosine: Math.min(...exact.map((vector, i) => dot(vector, vectors[i]))) };
  }
  return { name, run };
}

export const ours = (row, threads) => contender("ours", row, { source: embedderSnapshot(row.model), threads });

/** The peer, once for each of its settings that may be the fastest. */
export function peers(row, threads) {
  const job = { installation: transformersJs(), source: onnxSnapshot(row.model), threads };
  return BATCH_SIZES.map((batchSize) => contender(`batches of ${batchSize}`, row, { ...job, batchSize }));
}
