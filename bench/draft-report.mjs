import { markdownTable, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

function tableRow(row, { name, samples }) {
  const ways = ["plain", "lookup", "lookup, tree", "135M", "135M, tree"];
  const gain = (way) => median(samples.map(({ speeds }) => speeds[way] / speeds.plain));
  const cell = (way) => {
    if (!samples[0].speeds[way]) return "";
    const speed = median(samples.map(({ speeds }) => speeds[way])).toFixed(1);
    return way === "plain" ? speed : `${speed} (${gain(way).toFixed(2)}×)`;
  };
  const met = gain("lookup") >= row.target && gain("135M") >= row.floor;
  return {
    Work: row.name,
    Engine: name,
    ...Object.fromEntries(ways.map((way) => [way, cell(way)])),
    Target: name === "ours" ? `${row.target}×, ${verdict(met)}` : "",
  };
}

/** Takes results as `report` does. */
export function draftReport(results) {
  return [
    markdownTable(results.flatMap(({ row, entries }) => entries.map((entry) => tableRow(row, entry)))),
    "Tok/s of whole greedy calls with cached prompts, and the gain over that engine's plain decoding. The target is " +
      "for the lookup; the 135M must not fall below 0.97×.",
  ].join("\n\n");
}
