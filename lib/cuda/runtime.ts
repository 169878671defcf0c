// The CUDA build of MLX that a user has opted into, and how the addon comes to load it.

import { createHash } from "node:crypto";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Addon } from "../addon/functions.js";
import { messageOf } from "../errors.js";
import { ownCacheFolder } from "../own-cache.js";

/** The addon is compiled against this version alone. */
export const MLX_VERSION = "0.32.5";

export const runtimeFolder = () => ownCacheFolder(`cuda-${MLX_VERSION}`);

/** An addon looks for MLX beside the path by which it was opened. */
function openFrom(folder: string, addon: string): Addon {
  const link = join(folder, `${createHash("sha256").update(addon).digest("hex").slice(0, 16)}.node`);
  try {
    if (!existsSync(link)) symlinkSync(addon, link);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  const module = { exports: {} };
  process.dlopen(module, link);
  return module.exports as Addon;
}

/** The addon's exports, if the runtime is installed and loads. A machine without the driver goes on with its CPU. */
export function openWithCuda(addon: string): Addon | undefined {
  const folder = runtimeFolder();
  if (process.platform !== "linux" || !existsSync(folder)) return undefined;
  try {
    return openFrom(folder, addon);
  } catch (cause) {
    process.emitWarning(
      `The CUDA runtime did not load, so models run on the CPU: ${messageOf(cause)}. Install NVIDIA's driver, ` +
        "version 580 or later, or run `mlx-inference setup cuda --remove`.",
      { code: "MLX_INFERENCE_CUDA" },
    );
    return undefined;
  }
}
