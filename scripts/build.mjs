// Builds the addon and the TypeScript; with --tests, the C++ tests too.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { fetchMlx, wheelFor } from "./fetch-mlx.mjs";
import { fetchSilero } from "./fetch-silero.mjs";
import { fetchXGrammar } from "./fetch-xgrammar.mjs";
import { bin, buildTargets, findCmake, findTool, HOST, root, run, WERROR } from "./tools.mjs";

findCmake();
findTool("a C++20 compiler, such as GCC 12", [[process.env.CXX || "c++"], ["g++"], ["clang++"]], {
  linux: "apt install g++",
  darwin: "xcode-select --install",
});
findTool("Make or Ninja", [["ninja"], ["make"]], { linux: "apt install make", darwin: "xcode-select --install" });

const mlx = fetchMlx(wheelFor(HOST));
fetchSilero();

const settings = [`--CDMLX_ROOT=${mlx}`, `--CDXGRAMMAR_ROOT=${fetchXGrammar()}`, `--CDMI_WERROR=${WERROR}`];
run([bin("cmake-js"), "configure", "--log-level=error", ...settings]);
buildTargets("build", ["mlx_inference", ...(process.argv.includes("--tests") ? ["core_tests"] : [])]);
// Or the package would keep what was compiled from files that are gone.
rmSync(join(root, "dist"), { recursive: true, force: true });
run([bin("tsc")]);
