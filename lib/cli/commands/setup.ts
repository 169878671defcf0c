import { installCuda, removeCuda } from "../../cuda/install.js";
import { defineCommand, refuseExtra, UsageError } from "../command.js";
import { toggle } from "../flags.js";
import { print } from "../terminal.js";

export const setup = defineCommand({
  usage: "cuda",
  summary: "Fetch the runtime for NVIDIA GPUs",
  details: "It downloads 1.8 GB with pip, and prints its folder. From then on models run on the GPU; doctor tests it.",
  flags: { remove: toggle("Delete it, and go back to the CPU") },
  async run([name, ...extra], { remove }, signal) {
    if (name !== "cuda") throw new UsageError("Name what to set up: cuda.");
    refuseExtra(extra);
    if (remove) return removeCuda();
    print(process.stdout, `${await installCuda(signal)}\n`);
  },
});
