import { markdownTable, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

const STATES = { cold: "cold", cached: "after another question", restarted: "after a restart" };

function prefixRows({ row, entries: [{ samples }] }) {
  const timeOf = (state) => median(samples.map((sample) => sample[state].firstTokenMs));
  return Object.entries(STATES).map(([state, label]) => {
    const { cachedTokens, promptTokens } = samples[0][state].usage;
    const [gain, target] = [timeOf("cold") / timeOf(state), row.target[state]];
    const agrees = samples.every((sample) => sample[state].text === samples[0].cold.text);
    return {
      Work: `${row.name}, ${label}`,
      "Cached tokens": `${cachedTokens} of ${promptTokens}`,
      "First token": `${timeOf(state).toFixed(0)} ms`,
      Sooner: target ? `${gain.toFixed(0)}×` : "",
      Target: target ? `${target}×, ${verdict(gain >= target)}` : "",
      "Same answer as cold": agrees ? "yes" : "**no**",
    };
  });
}

function encodingRow({ row, entries: [{ samples }] }) {
  return {
    Work: row.name,
    "Bytes a token": samples[0].kvBytesPerToken,
    "Mean KL from f32": samples[0].divergence.toPrecision(2),
    [`Decode at ${row.promptTokens}`]: `${median(samples.map(({ value }) => value)).toFixed(1)} tok/s`,
  };
}

export function cacheReport(results) {
  const of = (work) => results.filter(({ row }) => row.work === work);
  const [prefixes, encodings] = [of("prefix").flatMap(prefixRows), of("encoding").map(encodingRow)];
  const parts = [prefixes, encodings].filter((rows) => rows.length > 0).map(markdownTable);
  if (encodings.length > 0) parts.push("KL is in nats, over two windows of 512 tokens, with the weights in 16 bits.");
  return parts.join("\n\n");
}
