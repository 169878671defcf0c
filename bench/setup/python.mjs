import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { benchFile, fixedFolder } from "./workspace.mjs";

function interpreter() {
  if (process.env.MLX_INFERENCE_BENCH_PYTHON) return process.env.MLX_INFERENCE_BENCH_PYTHON;
  const requirements = benchFile("../scripts/oracles/requirements.txt");
  const version = createHash("sha256").update(readFileSync(requirements)).digest("hex").slice(0, 8);
  const venv = fixedFolder(`venv-${version}`, (folder) => {
    execute("python3", ["-m", "venv", folder]);
    execute(join(folder, "bin/python"), ["-m", "pip", "install", "-r", requirements]);
  });
  return join(venv, "bin/python");
}

/** Runs Python with the oracles' packages at hand, and returns what it printed. */
export const python = (...args) => pythonWithInput("", ...args);

export function pythonWithInput(input, ...args) {
  return execute(interpreter(), args, { input }).stdout.trim();
}
