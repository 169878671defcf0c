import { markdownTable, megabytes, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

const MEMORY_ALLOWANCE = 200e6;
const percent = (share) => `${Math.round(100 * share)}%`;

function target(row, { share, samples }, first) {
  if (samples[0].bandwidth) {
    const used = median(samples.map((one) => (one.value * one.diskBytesPerToken) / one.bandwidth));
    const speed = (median(samples.map(({ bandwidth }) => bandwidth)) / 1e9).toFixed(2);
    return `${percent(used)} of the disk's ${speed} GB/s; ${percent(row.target)}, ${verdict(used >= row.target)}`;
  }
  if (share !== 1) return "";
  const ratio = median(samples.map(({ value }, i) => value / first.samples[i].value));
  return `${ratio.toFixed(2)}× resident; ${row.target}×, ${verdict(ratio >= row.target)}`;
}

function tableRow(row, entry, first) {
  const { name, samples } = entry;
  const of = (key) => median(samples.map((sample) => sample[key]));
  const speed = { Work: `${row.name}, ${name}`, "Decode, tok/s": of("value").toPrecision(3) };
  if (!samples[0].tokens) return speed;
  const extra = Math.max(...samples.map(({ extraBytes }) => extraBytes));
  return {
    ...speed,
    "Prefill, tok/s": of("prefill").toPrecision(3),
    Hits: samples[0].hitRate === null ? "" : percent(of("hitRate")),
    "Read a token": megabytes(of("bytesPerToken")),
    "Extra memory": `${megabytes(extra)}, ${verdict(extra <= MEMORY_ALLOWANCE)}`,
    "Same tokens": samples.every(({ tokens }) => tokens === first.samples[0].tokens) ? "yes" : "**no**",
    Target: target(row, entry, first),
  };
}

export const expertReport = (results) =>
  markdownTable(results.flatMap(({ row, entries }) => entries.map((entry) => tableRow(row, entry, entries[0]))));
