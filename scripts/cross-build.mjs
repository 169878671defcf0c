import { join } from "node:path";
import { fetchMlx, wheelFor } from "./fetch-mlx.mjs";
import { fetchXGrammar } from "./fetch-xgrammar.mjs";
import { buildTargets, findCmake, root, run, WERROR } from "./tools.mjs";

/**
 * Builds in a folder of its own. Returns that folder.
 * @param {string} name
 * @param {string} wheel
 * @param {string[]} targets
 * @param {Record<string, string>} variables For CMake.
 */
export function buildApart(name, wheel, targets, variables) {
  const folder = join(root, ".cache", "cross", name);
  const roots = { MLX_ROOT: fetchMlx(wheel), XGRAMMAR_ROOT: fetchXGrammar() };
  const settings = { CMAKE_BUILD_TYPE: "Release", ...roots, MI_WERROR: WERROR, ...variables };
  run([...findCmake(), "-B", folder, ...Object.entries(settings).map(([key, value]) => `-D${key}=${value}`)]);
  buildTargets(folder, targets);
  return folder;
}

/**
 * The same for another platform, with its toolchain file from cmake/.
 * @param {string} platform
 * @param {string[]} targets
 * @param {Record<string, string>} [variables]
 */
export function crossBuild(platform, targets, variables = {}) {
  const toolchain = { CMAKE_TOOLCHAIN_FILE: join(root, "cmake", `${platform}.cmake`) };
  // cmake-js would name these.
  const headers = ["node-api-headers/include", "node-addon-api"].map((path) => join(root, "node_modules", path));
  return buildApart(platform, wheelFor(platform), targets, {
    ...toolchain,
    CMAKE_JS_INC: headers.join(";"),
    ...variables,
  });
}
