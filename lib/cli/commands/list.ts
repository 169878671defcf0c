import { listModels } from "../../index.js";
import { defineCommand, refuseExtra } from "../command.js";
import { cacheFlags, toggle } from "../flags.js";
import { formatBytes, print } from "../terminal.js";

export const list = defineCommand({
  usage: "",
  summary: "Show the cached models",
  details: "Each revision has a line, and so has each GGUF model.",
  flags: { json: toggle("Print an array of { source, bytes, complete }"), ...cacheFlags },
  async run(positionals, { json, cacheDir }, signal) {
    refuseExtra(positionals);
    const models = await listModels({ cacheDir, signal });
    if (json) return print(process.stdout, `${JSON.stringify(models, null, 2)}\n`);
    if (models.length === 0) print(process.stderr, "No models are cached. Get one with: mlx-inference pull <model>\n");
    const width = Math.max(...models.map(({ source }) => source.length));
    for (const { source, bytes, complete } of models) {
      const note = complete ? "" : "  incomplete";
      print(process.stdout, `${source.padEnd(width)}  ${formatBytes(bytes).padStart(9)}${note}\n`);
    }
  },
});
