import { join } from "node:path";
import { fetchMlx } from "./fetch-mlx.mjs";
import { fetchXGrammar } from "./fetch-xgrammar.mjs";
import { buildTargets, findCmake, root, run, WERROR } from "./tools.mjs";

/**
 * Builds in a folder of its own. Returns the folders of the build and of MLX.
 * @param {string} name
 * @param {string} wheel
 * @param {string[]} targets
 * @param {Record<string, string>} variables For CMake.
 */
export function buildApart(name, wheel, targets, variables) {
  const folder = join(root, ".cache", "cross", name);
  const mlx = fetchMlx(wheel);
  const roots = { MLX_ROOT: mlx, XGRAMMAR_ROOT: fetchXGrammar() };
  const settings = { CMAKE_BUILD_TYPE: "Release", ...roots, MI_WERROR: WERROR, ...variables };
  run([...findCmake(), "-B", folder, ...Object.entries(settings).map(([key, value]) => `-D${key}=${value}`)]);
  buildTargets(folder, targets);
  return { folder, mlx };
}

/**
 * The same for another platform, with its toolchain file from cmake/.
 * @param {string} platform
 * @param {string} backend
 * @param {string[]} targets
 * @param {Record<string, string>} [variables]
 */
export function crossBuild(platform, backend, targets, variables = {}) {
  const toolchain = { CMAKE_TOOLCHAIN_FILE: join(root, "cmake", `${platform}.cmake`) };
  return buildApart(platform, `${platform}-${backend}`, targets, { ...toolchain, ...variables });
}
