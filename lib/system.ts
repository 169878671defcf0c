import { runJob } from "./native.js";

export interface SystemInfo {
  /** Where a model runs by default. */
  device: "metal" | "cuda" | "cpu";
  /** "avx512", "avx2", "neon" or "portable" for this library's CPU kernels; "cuda" or "metal" for its GPU kernels; "mlx" for MLX's own operations. */
  kernels: string;
  /** The default for the option `threads`. */
  threads: number;
  /** The device's memory: RAM or the container's limit, or a CUDA card's own. */
  memoryBytes: number;
  mlxVersion: string;
}

export function systemInfo(): Promise<SystemInfo> {
  return runJob((addon, address) => addon.systemInfo(...address));
}
