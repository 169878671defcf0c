// Finds and loads the addon, or says what stands in the way.

import { existsSync, readdirSync } from "node:fs";
import { cpus, release } from "node:os";
import { basename, dirname, join } from "node:path";
import type { Addon } from "./addon/functions.js";
import { openWithCuda } from "./cuda/runtime.js";
import { InferenceError, messageOf } from "./errors.js";
import { onDisk, packageRoot, REINSTALL } from "./package-files.js";

const PLATFORMS = ["darwin-arm64", "linux-x64", "linux-arm64"];
/** The kernel of macOS 14. */
const OLDEST_DARWIN = 23;
/** Within a prebuild. */
const LIBRARY_FOLDERS = ["mlx/lib", "mlx_cpu.libs"];

const NEWER_LINUX = "Use Ubuntu 22.04, Debian 12 or later, or an image such as node:22-bookworm-slim.";

/** By what node-gyp-build or the system's loader says. The first that matches counts. */
const DIAGNOSES: [RegExp, string][] = [
  [
    /libc=musl|Error (loading shared library|relocating)/,
    `mlx-inference needs glibc, but this system has musl, as Alpine does. ${NEWER_LINUX}`,
  ],
  [/GLIBC_[\d.]+' not found/, `mlx-inference needs glibc 2.35 or later, and this system's is older. ${NEWER_LINUX}`],
  [
    /(GLIBCXX|CXXABI)_[\d.]+' not found/,
    "mlx-inference needs the libstdc++ of GCC 12 or later, and an older one is loaded. Update it, or take the folder " +
      "that holds the old one off LD_LIBRARY_PATH.",
  ],
  [
    /No native build was found/,
    "This copy of mlx-inference has no addon for this platform. An install from git builds one for its own machine " +
      "only, and none if scripts are off. Install a release, or in a clone run `npm run compile`.",
  ],
  [
    /lib(cuda|cublas|cudnn|cufft|cusolver|nvrtc|nccl)\S*: cannot open/,
    "This is the CUDA build of mlx-inference. Install NVIDIA's driver and libraries, or the usual build.",
  ],
  [/cannot open shared object|Library not loaded/, `A library that mlx-inference needs is missing. ${REINSTALL}`],
  [
    /code signature/i,
    "macOS refuses the signature of the addon or of a library. Sign them all with the identity that signs the app.",
  ],
];

function platformFault(): string | undefined {
  const platform = `${process.platform}-${process.arch}`;
  if (platform === "darwin-x64" && cpus()[0]?.model.includes("Apple")) {
    return "This is an x64 program under Rosetta, where MLX cannot run. Use the arm64 build of Node or Electron.";
  }
  if (!PLATFORMS.includes(platform)) {
    const way = process.platform === "win32" ? "Run it under WSL 2" : "Run it on one of those";
    return (
      `mlx-inference runs on Macs with Apple Silicon and on Linux for x64 and arm64, but this is ${platform}. ` +
      `${way}, or catch this error and fall back to another engine.`
    );
  }
  if (process.platform === "darwin" && Number.parseInt(release(), 10) < OLDEST_DARWIN) {
    return `mlx-inference needs macOS 14 or later, but this is older (Darwin ${release()}). Update macOS.`;
  }
  return undefined;
}

/** What the loader and MLX will open beside a prebuilt addon. MLX would miss its shaders only at the first job. */
function companionsOf(addon: string): string[] {
  const prebuild = dirname(addon);
  const libraries = LIBRARY_FOLDERS.map((name) => join(prebuild, name))
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
  return basename(prebuild) === "darwin-arm64" ? [...libraries, join(prebuild, "mlx/lib/mlx.metallib")] : libraries;
}

export function loadAddon(): Addon {
  const fault = platformFault();
  if (fault) throw new InferenceError("NATIVE_LOAD_FAILED", fault);
  try {
    const root = packageRoot();
    const found: string = require("node-gyp-build").path(root);
    const file = onDisk(found);
    for (const path of companionsOf(found)) onDisk(path);
    return openWithCuda(file) ?? require(file);
  } catch (cause) {
    if (cause instanceof InferenceError) throw cause;
    const said = messageOf(cause).trim();
    const diagnosis = DIAGNOSES.find(([pattern]) => pattern.test(said))?.[1];
    const message = diagnosis ?? `The addon of mlx-inference did not load. ${REINSTALL}`;
    throw new InferenceError("NATIVE_LOAD_FAILED", `${message}\n${said}`, { cause });
  }
}
