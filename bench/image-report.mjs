import { markdownTable, verdict } from "./markdown.mjs";
import { median } from "./median.mjs";

function summarize({ name, samples }) {
  const [first, followUp] = ["value", "followUp"].map((key) => median(samples.map((sample) => sample[key])));
  return {
    name,
    first,
    followUp,
    tiles: samples[0].tiles,
    figures: `${first.toFixed(2)} s, then ${followUp.toFixed(3)} s`,
  };
}

const against = (ratio, target, digits) => `${ratio.toFixed(digits)}×; ${target}×, ${verdict(ratio >= target)}`;

function tableRow({ row, entries }) {
  const [ours, ...peers] = entries.map(summarize);
  const peer = peers.toSorted((a, b) => a.first - b.first)[0];
  if (peer && peer.tiles !== ours.tiles) throw new Error(`We encoded ${ours.tiles} tiles, but the peer ${peer.tiles}.`);
  return {
    Work: row.name,
    Tiles: ours.tiles,
    Ours: ours.figures,
    ...(peer && {
      "llama-mtmd-cli": `${peer.figures} (${peer.name})`,
      "Sooner than the peer": against(peer.first / ours.first, row.target, 2),
    }),
    "Follow-up sooner": against(ours.first / ours.followUp, row.followUpTarget, 0),
  };
}

/** Takes results as `report` does. */
export function imageReport(results) {
  return [
    markdownTable(results.map(tableRow)),
    "Times run from a JPEG file to the first token, and then from a follow-up question to its first token. The language " +
      "model is loaded beforehand. So is the peer's encoder, while loading ours counts towards the first time.",
  ].join("\n\n");
}
