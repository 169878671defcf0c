import { download } from "../../index.js";
import { defineCommand, refuseExtra, requireModel } from "../command.js";
import { hubFlags } from "../flags.js";
import { withProgress } from "../progress-bar.js";
import { print } from "../terminal.js";

export const pull = defineCommand({
  usage: "<model>",
  summary: "Download or update a model",
  details: "Prints its folder, or its GGUF file. An interrupted download goes on where it stopped.",
  flags: hubFlags,
  async run([name, ...extra], values, signal) {
    const source = requireModel(name);
    refuseExtra(extra);
    const folder = await withProgress((onProgress) => download(source, { ...values, onProgress, signal }));
    print(process.stdout, `${folder}\n`);
  },
});
