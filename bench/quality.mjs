import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { positiveInteger, select } from "./flags.mjs";
import { markdownTable, verdict } from "./markdown.mjs";
import { CHECKS } from "./quality/checks.mjs";
import { MODEL_CHECKS } from "./quality/model-checks.mjs";
import { SPEECH_CHECKS } from "./quality/speech-checks.mjs";

const USAGE = `Checks that our speed costs no quality, prints a Markdown table, and exits with 1 if a limit is missed.

  --only TEXT    Only the checks whose name contains this, such as "1.7B", "kernels", "Whisper base" or "word times"
  --chunks N     Windows of 512 tokens to score (default 24, and 12 for the 1.7B)
  --threads N    Default: all
  --setup-only   Compute the references that are missing, and stop

It shares its folder and its environment variables with run.mjs.`;

async function main(flags) {
  const threads = positiveInteger("threads", flags.threads);
  const chunks = flags.chunks === undefined ? undefined : positiveInteger("chunks", flags.chunks);
  const checks = select([...CHECKS, ...MODEL_CHECKS, ...SPEECH_CHECKS], flags.only);
  const plan = checks.map(({ prepare, ...check }) => ({ ...check, ...prepare({ chunks, threads }) }));
  if (flags["setup-only"]) return;

  const library = await import("mlx-inference");
  const rows = [];
  for (const { name, loader = "loadModel", source, quantize, judge } of plan) {
    console.error(`Checking ${name}`);
    const model = source && (await library[loader](source, { quantize, threads, device: "cpu" }));
    for (const { measure, ours, limit = "", met } of await judge(model)) {
      rows.push({
        Check: name,
        Measure: measure,
        Ours: ours,
        Limit: limit,
        Result: met === undefined ? "" : verdict(met),
      });
      if (met === false) process.exitCode = 1;
    }
    await model?.dispose();
  }
  console.log(markdownTable(rows));
}

const { values } = parseArgs({
  options: {
    only: { type: "string", default: "" },
    chunks: { type: "string" },
    threads: { type: "string", default: String(availableParallelism()) },
    "setup-only": { type: "boolean" },
    help: { type: "boolean" },
  },
});
if (values.help) console.log(USAGE);
else await main(values);
