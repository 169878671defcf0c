import { markdownTable, megabytes, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";
import { activeShare, kvBytesPerToken } from "./setup/models.mjs";

const MEMORY_ALLOWANCE = 200e6;

function summarize(row, { name, samples }) {
  const value = median(samples.map((sample) => sample.value));
  const speed = row.work === "load" ? 1 / value : value;
  const figure = row.work === "load" ? `${value.toFixed(2)} s` : `${value.toFixed(1)} tok/s`;
  return { name, speed, figure, weightBytes: samples[0].weightBytes };
}

/**
 * A step reads the keys and values, and every active weight: the embedding too, since these models tie it to the output.
 * Recurrent state is not counted.
 */
function bytesPerSecond(row, { speed, weightBytes }) {
  const meanDepth = row.promptTokens + row.decodeTokens / 2;
  return speed * (weightBytes * activeShare(row.size) + meanDepth * kvBytesPerToken(row.size));
}

function memoryTraffic(row, contender, bandwidth) {
  if (row.work !== "decode") return "";
  const rate = bytesPerSecond(row, contender);
  return `${(rate / 1e9).toFixed(1)} (${Math.round((100 * rate) / bandwidth)}%)`;
}

function extraMemory(row, samples) {
  const kvBytes = (row.requests ?? 1) * (row.promptTokens + row.decodeTokens) * kvBytesPerToken(row.size);
  const bytes = Math.max(...samples.map(({ peakBytes, weightBytes }) => peakBytes - weightBytes - kvBytes));
  return `${megabytes(bytes)}, ${verdict(bytes <= MEMORY_ALLOWANCE)}`;
}

function tableRow({ row, entries }, bandwidth) {
  const [ours, ...peers] = entries.map((entry) => summarize(row, entry));
  const peer = peers.toSorted((a, b) => b.speed - a.speed)[0];
  return {
    Work: row.name,
    Ours: ours.figure,
    ...(peer && {
      Peer: `${peer.figure} (${peer.name})`,
      Ratio: `${(ours.speed / peer.speed).toFixed(2)}×`,
      Target: `${row.target}×, ${verdict(ours.speed / peer.speed >= row.target)}`,
    }),
    ...(row.bandwidthTarget && {
      Target: `${100 * row.bandwidthTarget}%, ${verdict(bytesPerSecond(row, ours) >= row.bandwidthTarget * bandwidth)}`,
    }),
    "Our GB/s": memoryTraffic(row, ours, bandwidth),
    ...(peer && { "Peer's GB/s": memoryTraffic(row, peer, bandwidth) }),
    "Extra memory": extraMemory(row, entries[0].samples),
  };
}

/** Each result is a `row` and its `entries`, ours first: a contender's name and samples. */
export function report(results, bandwidth) {
  return [
    `Memory reads peak at ${(bandwidth / 1e9).toFixed(1)} GB/s; the percentages are shares of that.`,
    markdownTable(results.map((result) => tableRow(result, bandwidth))),
    `Extra memory is our peak resident size less the weights and an f16 cache, and may reach ${MEMORY_ALLOWANCE / 1e6} MB. ` +
      "A load runs from the import to the first token, in a fresh process.",
  ].join("\n\n");
}
