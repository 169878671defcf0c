import { type Estimate, estimate } from "../../index.js";
import { defineCommand, refuseExtra, requireModel } from "../command.js";
import { toggle } from "../flags.js";
import { modelOptions, sizingFlags } from "../model-options.js";
import { formatBytes, print } from "../terminal.js";

function describe(found: Estimate): string {
  const rows = [
    ["Fits", found.fits ? "yes" : "no"],
    ["To download", found.downloadBytes > 0 ? formatBytes(found.downloadBytes) : "nothing"],
    ["Weights", formatBytes(found.weightBytes)],
    ...(found.encoderBytes
      ? [["Encoders", `${formatBytes(found.encoderBytes)} more at the first image or sound`]]
      : []),
    ["Cache", `${formatBytes(found.kvBytesPerToken * 1000)} for 1,000 tokens`],
    ["Peak memory", `${formatBytes(found.peakBytes)} at ${found.contextLength.toLocaleString("en")} tokens`],
    ["Longest context", `${found.maxContextLength.toLocaleString("en")} tokens`],
  ];
  if (found.tokensPerSecond) rows.push(["Speed", `about ${Number(found.tokensPerSecond.toPrecision(2))} tok/s`]);
  return rows.map(([label, value]) => `${`${label}:`.padEnd(17)}${value}\n`).join("");
}

export const fit = defineCommand({
  usage: "<model>",
  summary: "Say whether a model fits, and how fast it would be",
  details: "Only its config and headers are read.",
  flags: { json: toggle("Print the estimate as JSON"), ...sizingFlags },
  async run([name, ...extra], values, signal) {
    const source = requireModel(name);
    refuseExtra(extra);
    const found = await estimate(source, { ...modelOptions(values), signal });
    print(process.stdout, values.json ? `${JSON.stringify(found, null, 2)}\n` : describe(found));
  },
});
