import { join } from "node:path";
import { fetchMlx } from "./fetch-mlx.mjs";
import { buildTargets, findCmake, root, run, WERROR } from "./tools.mjs";

/**
 * Builds for another platform with its toolchain file from cmake/. Returns the folders of the build and of MLX.
 * @param {string} platform
 * @param {string} backend
 * @param {string[]} targets
 * @param {Record<string, string>} [variables] For CMake.
 */
export function crossBuild(platform, backend, targets, variables = {}) {
  const folder = join(root, ".cache", "cross", platform);
  const mlx = fetchMlx(`${platform}-${backend}`);
  const settings = {
    CMAKE_TOOLCHAIN_FILE: join(root, "cmake", `${platform}.cmake`),
    CMAKE_BUILD_TYPE: "Release",
    MLX_ROOT: mlx,
    MI_WERROR: WERROR,
    ...variables,
  };
  run([...findCmake(), "-B", folder, ...Object.entries(settings).map(([key, value]) => `-D${key}=${value}`)]);
  buildTargets(folder, targets);
  return { folder, mlx };
}
