import { removeModel } from "../../index.js";
import { defineCommand, refuseExtra, requireModel } from "../command.js";
import { cacheFlags } from "../flags.js";

export const remove = defineCommand({
  usage: "<model>",
  summary: "Delete a model from the cache",
  details:
    "owner/name deletes all its revisions, owner/name@revision only that one, and owner/name/file.gguf one model.",
  flags: cacheFlags,
  async run([name, ...extra], values, signal) {
    const source = requireModel(name);
    refuseExtra(extra);
    await removeModel(source, { ...values, signal });
  },
});
