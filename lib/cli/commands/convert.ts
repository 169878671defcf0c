import { resolve } from "node:path";
import { convert as convertModel } from "../../index.js";
import { defineCommand, refuseExtra, requireModel, UsageError } from "../command.js";
import { choice, hubFlags, loadFlags, quantization } from "../flags.js";
import { withProgress } from "../progress-bar.js";
import { print } from "../terminal.js";

export const convert = defineCommand({
  usage: "<model> <folder>",
  summary: "Write a quantized copy of a language model",
  details: "The folder must be new or empty, and appears whole or not at all. Prints its path.",
  flags: {
    quantize: quantization("Required"),
    groupSize: choice([32, 64, 128], "Weights that share a scale; the default is 64"),
    threads: loadFlags.threads,
    ...hubFlags,
  },
  async run([name, folder, ...extra], { quantize, groupSize, ...values }, signal) {
    const source = requireModel(name);
    if (!folder) throw new UsageError("Name the folder to write.");
    refuseExtra(extra);
    if (!quantize) throw new UsageError("Choose a format, such as --quantize 4.");
    await withProgress((show) =>
      convertModel(source, folder, {
        ...values,
        quantize: { ...quantize, groupSize },
        onProgress: (progress) => show(progress.phase === "load" ? { ...progress, phase: "convert" } : progress),
        signal,
      }),
    );
    print(process.stdout, `${resolve(folder)}\n`);
  },
});
