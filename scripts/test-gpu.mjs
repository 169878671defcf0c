// Runs the C++ tests and test/gpu/ on the GPU, with our kernels and with MLX's own operations. All three run at
// once, since they spend most of their time compiling.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { bin, root, run, stop } from "./tools.mjs";

run([process.execPath, "scripts/build.mjs", "--tests"]);
const { runtimeFolder } = createRequire(import.meta.url)("../dist/cuda/runtime.js");
const LD_LIBRARY_PATH = [join(runtimeFolder(), "mlx/lib"), process.env.LD_LIBRARY_PATH].filter(Boolean).join(":");

/** @param {string[]} command @param {NodeJS.ProcessEnv} [env] */
async function passes([program, ...args], env) {
  const child = spawn(program, args, { cwd: root, stdio: "inherit", env: { ...process.env, ...env } });
  return (await once(child, "close"))[0] === 0;
}

const results = await Promise.all([
  passes([bin("vitest"), "run", "--config", "test/gpu/vitest.config.mts"]),
  ...[process.platform === "darwin" ? "metal" : "cuda", "mlx"].map((kernels) =>
    passes([join(root, "build", "core_tests"), "-soak"], { LD_LIBRARY_PATH, MLX_INFERENCE_KERNELS: kernels }),
  ),
]);
if (results.includes(false)) stop("some tests failed on the GPU.");
