import { join } from "node:path";
import { fetchWheel } from "./fetch-wheel.mjs";
import { HOST, root, stop } from "./tools.mjs";

const VERSION = "0.32.5";

/** @type {Record<string, { name: string, tag: string, sha256: string }>} */
const WHEELS = {
  "linux-x64-cpu": {
    name: "mlx-cpu",
    tag: "manylinux_2_35_x86_64",
    sha256: "4fb802611c867df9f2b5a6b4d7bf233c7732c550ec40e93838da256f111e41e3",
  },
  "linux-arm64-cpu": {
    name: "mlx-cpu",
    tag: "manylinux_2_35_aarch64",
    sha256: "60477f5f7228010d39e01185cd45f7e8a461f44d5073ed6bb4fadc79f3da176a",
  },
  "linux-x64-cuda": {
    name: "mlx-cuda-13",
    tag: "manylinux_2_35_x86_64",
    sha256: "bee138baea9d55c2afe262b628f474240bd21e4fd579dd0557b9d18fb5ce13d4",
  },
  "darwin-arm64-metal": {
    name: "mlx-metal",
    tag: "macosx_14_0_arm64",
    sha256: "c662c3543b9c5da2cbe121269cdf099d14447a48dac2d4d3e96965df3629c787",
  },
};

/** MLX_INFERENCE_BACKEND=cuda picks MLX's CUDA build for this machine. @param {string} platform */
export function wheelFor(platform) {
  const usual = platform.startsWith("darwin") ? "metal" : "cpu";
  return `${platform}-${(platform === HOST && process.env.MLX_INFERENCE_BACKEND) || usual}`;
}

/**
 * Downloads, checks and unpacks one of MLX's wheels, unless that has been done. Returns its `mlx` folder.
 * @param {string} target A key of WHEELS.
 */
export function fetchMlx(target) {
  const wheel =
    WHEELS[target] ?? stop(`MLX is not published for ${target}, only for ${Object.keys(WHEELS).join(", ")}.`);
  const folder = join(root, ".cache", "mlx", `${VERSION}-${target}`);
  fetchWheel({ ...wheel, version: VERSION }, folder);
  return join(folder, "mlx");
}
