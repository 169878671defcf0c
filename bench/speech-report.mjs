import { markdownTable, megabytes, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

function summarize({ name, samples }) {
  const peakBytes = Math.max(...samples.map((sample) => sample.peakBytes));
  return { name, seconds: median(samples.map((sample) => sample.value)), peakBytes };
}

const figures = ({ seconds, peakBytes }) => `${seconds.toFixed(2)} s, ${megabytes(peakBytes)}`;

function tableRow({ row, entries }) {
  const [ours, ...peers] = entries.map(summarize);
  if (peers.length === 0) return { Work: row.name, Ours: figures(ours) };
  const fastestFirst = (peer) =>
    peers.filter(({ name }) => name.startsWith(peer)).sort((a, b) => a.seconds - b.seconds);
  const labelled = (peer) => `${figures(peer)}${peer.name.replace(/^[^,]*/, "")}`;
  const rivals = fastestFirst("faster-whisper");
  const ratio = rivals[0].seconds / ours.seconds;
  return {
    Work: row.name,
    Ours: figures(ours),
    "faster-whisper int8": rivals.map(labelled).join("; "),
    "whisper.cpp q8_0": fastestFirst("whisper.cpp").slice(0, 1).map(labelled).join(""),
    Ratio: `${ratio.toFixed(2)}×`,
    Target: row.target ? `${row.target}×, ${verdict(ratio >= row.target)}` : "",
    Memory: verdict(rivals.every(({ peakBytes }) => ours.peakBytes <= peakBytes)),
  };
}

/** Takes results as `report` does. */
export function speechReport(results) {
  return [
    markdownTable(results.map(tableRow)),
    "Times run from the file's path to its text, after a warm-up. Sizes are the peak resident size of the process. " +
      "The ratio is to faster-whisper's fastest setting, and our memory may not pass that of its smallest.",
  ].join("\n\n");
}
