import { join } from "node:path";
import { execute } from "../command.mjs";
import { benchFile, fixedFolder } from "./workspace.mjs";

function interpreter() {
  if (process.env.MLX_INFERENCE_BENCH_PYTHON) return process.env.MLX_INFERENCE_BENCH_PYTHON;
  const venv = fixedFolder("venv", (folder) => {
    execute("python3", ["-m", "venv", folder]);
    execute(join(folder, "bin/python"), [
      "-m",
      "pip",
      "install",
      "-r",
      benchFile("../scripts/oracles/requirements.txt"),
    ]);
  });
  return join(venv, "bin/python");
}

/** Runs Python with PyTorch, transformers and mlx-lm at hand, and returns what it printed. */
export function python(...args) {
  return execute(interpreter(), args).stdout.trim();
}
