import { markdownTable, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

function tableRow({ row, entries: [{ samples }] }) {
  const speed = (way) => `${median(samples.map((sample) => sample[way])).toFixed(1)} tok/s`;
  const cost = median(samples.map(({ free, masked }) => 1 - masked / free));
  return {
    Work: row.name,
    Tokens: samples[0].tokens,
    Unconstrained: speed("free"),
    "`fill: false`": speed("masked"),
    "Cost of masks": `${(100 * cost).toFixed(1)}%`,
    Target: `under ${100 * row.target}%, ${verdict(cost < row.target)}`,
    "With fill": speed("filled"),
    "Gain of fill": `${median(samples.map(({ masked, filled }) => filled / masked)).toFixed(2)}×`,
  };
}

/** Takes results as `report` does. */
export function constraintReport(results) {
  return [
    markdownTable(results.map(tableRow)),
    "Each time is of a whole greedy call, with the prompt cached and the grammar compiled. The schema is an order of " +
      "11 keys, and the answer is the same with and without fill.",
  ].join("\n\n");
}
