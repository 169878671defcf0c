import { markdownTable, megabytes, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

function summarize({ name, samples }) {
  const speed = median(samples.map((sample) => sample.value));
  const peakBytes = Math.max(...samples.map((sample) => sample.peakBytes));
  const figures = `${speed.toFixed(0)} texts/s, ${megabytes(peakBytes)}, cosine ${samples[0].cosine.toFixed(4)}`;
  return { name, speed, figures };
}

function tableRow({ row, entries }) {
  const [ours, ...peers] = entries.map(summarize);
  const peer = peers.toSorted((a, b) => b.speed - a.speed)[0];
  return {
    Work: row.name,
    Ours: ours.figures,
    ...(peer && {
      "transformers.js q8": `${peer.figures} (${peer.name})`,
      Ratio: `${(ours.speed / peer.speed).toFixed(2)}×`,
      Target: `${row.target}×, ${verdict(ours.speed / peer.speed >= row.target)}`,
    }),
  };
}

/** Takes results as `report` does. */
export function embeddingReport(results) {
  return [
    markdownTable(results.map(tableRow)),
    "Times run from the strings to their vectors, after a warm-up. The peer gets them sorted by length. Sizes are the " +
      "peak resident size of the process, and cosines the lowest of any text with sentence-transformers in float32.",
  ].join("\n\n");
}
