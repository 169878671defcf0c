// The README's chart: a bar for each headline row, as long as our speed over that of the peer's fastest setting.
import { median } from "./median.mjs";

const [WIDTH, LEFT, RIGHT, TOP, LINE] = [760, 300, 60, 44, 38];
const IN_SECONDS = ["load", "transcribe"];

function ratioOf({ row, entries }) {
  const [ours, ...peers] = entries.map(({ samples }) => {
    const value = median(samples.map((sample) => sample.value));
    return IN_SECONDS.includes(row.work) ? 1 / value : value;
  });
  return ours / Math.max(...peers);
}

function text(x, y, words, attributes = "") {
  const escaped = words.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}

/** Takes results as `report` does, and returns SVG. It has its own background, so it suits dark pages too. */
export function chart(results, caption) {
  const ratios = results.map(ratioOf);
  const lengthOf = (ratio) => Math.round((ratio * (WIDTH - LEFT - RIGHT)) / Math.max(1, ...ratios));
  const bottom = TOP + LINE * results.length;
  const bars = results.flatMap(({ row: { headline } }, index) => {
    const [top, length] = [TOP + LINE * index, lengthOf(ratios[index])];
    return [
      text(LEFT - 12, top + 14, headline.work, 'text-anchor="end"'),
      text(LEFT - 12, top + 29, `beside ${headline.peer}`, 'text-anchor="end" font-size="11" fill="#59636e"'),
      `<rect x="${LEFT}" y="${top + 5}" width="${length}" height="24" fill="#2f6fd0"/>`,
      text(LEFT + length + 8, top + 22, `${ratios[index].toFixed(1)}×`, 'font-weight="bold"'),
    ];
  });
  const even = LEFT + lengthOf(1);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 34}" width="${WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    "<title>The speed of mlx-inference, as a multiple of its peers' speed</title>",
    '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ...bars,
    `<path d="M${even} ${TOP - 8}V${bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>`,
    text(even, TOP - 14, "the peer's speed", 'text-anchor="middle" font-size="11"'),
    text(WIDTH - 16, bottom + 22, caption, 'text-anchor="end" font-size="11" fill="#59636e"'),
    "</svg>\n",
  ].join("\n");
}
