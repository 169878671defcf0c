// Builds the addon and the TypeScript; with --tests, the C++ tests too. MLX_INFERENCE_BACKEND=cuda picks MLX's CUDA build.

import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { fetchMlx } from "./fetch-mlx.mjs";
import { findCmake, findTool, root, run } from "./tools.mjs";

const cmake = findCmake();
findTool("a C++20 compiler (GCC 12, Clang 15 or later)", [[process.env.CXX || "c++"], ["g++"], ["clang++"]], {
  linux: "apt install g++",
  darwin: "xcode-select --install",
});
findTool("Make or Ninja", [["ninja"], ["make"]], { linux: "apt install make", darwin: "xcode-select --install" });

const backend = process.env.MLX_INFERENCE_BACKEND || (process.platform === "darwin" ? "metal" : "cpu");
const mlx = fetchMlx(`${process.platform}-${process.arch}-${backend}`);
const bin = (/** @type {string} */ name) => join(root, "node_modules", ".bin", name);

run([
  bin("cmake-js"),
  "configure",
  "--log-level=error",
  `--CDMLX_ROOT=${mlx}`,
  `--CDMI_WERROR=${process.env.CI ? "ON" : "OFF"}`,
]);
// A compiler takes up to a gigabyte here.
const jobs = Math.max(1, Math.min(availableParallelism(), Math.floor(totalmem() / 1.5e9)));
const targets = ["mlx_inference", ...(process.argv.includes("--tests") ? ["core_tests"] : [])];
run([...cmake, "--build", "build", "--parallel", String(jobs), "--target", ...targets]);
run([bin("tsc")]);
