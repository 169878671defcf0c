// Where this package's own files are, for readers other than `require`.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { InferenceError } from "./errors.js";

/** Electron's archive, which only Electron's own `fs` and `require` can read. */
const ARCHIVE = /\.asar(?=[\\/])/;
/** What the worker threads load. */
const WORKERS_NEED = ["tokenizers", "@huggingface/jinja", "minimp3-wasm", "ogv"];

export const REINSTALL = "Install mlx-inference again, and let no packager or deployment step leave out its files.";

const unpacked = (path: string) => path.replace(ARCHIVE, ".asar.unpacked");

export function packageRoot(): string {
  // A bundler leaves this undefined, makes one up, or gives the bundle's.
  const own = typeof __filename === "string" ? __filename : "";
  if (basename(own).startsWith("package-files.") && existsSync(own)) return dirname(dirname(own));
  throw new InferenceError(
    "NATIVE_LOAD_FAILED",
    "mlx-inference has been bundled, and so cannot find its addon or its worker threads. Mark it as external " +
      "(`external` in esbuild and Rollup, `externals` in webpack, `ssr.external` in Vite, `serverExternalPackages` in " +
      "Next.js), and ship it in node_modules.",
  );
}

/** The path by which native code or another program can open one of the package's files. */
export function onDisk(path: string): string {
  if (!existsSync(path)) throw new InferenceError("NATIVE_LOAD_FAILED", `${path} is missing. ${REINSTALL}`);
  if (existsSync(unpacked(path))) return unpacked(path);
  throw new InferenceError(
    "NATIVE_LOAD_FAILED",
    `${path} is inside an asar archive, where native code cannot open it. Add "**/node_modules/mlx-inference/**" to ` +
      "asarUnpack in electron-builder's settings, or to asar.unpack in Electron Forge's.",
  );
}

export const assetFile = (name: string) => onDisk(join(packageRoot(), "assets", name));

function resolvesFrom(file: string, name: string): boolean {
  for (let folder = file; folder !== dirname(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, "node_modules", name, "package.json"))) return true;
  }
  return false;
}

/** A module of dist/, even when a test runner has loaded this one from lib/. */
export function workerFile(name: string): string {
  const path = join(packageRoot(), "dist", name);
  const outside = unpacked(path);
  // electron-builder by itself unpacks only packages with an addon, and an unpacked module cannot find packed ones.
  return outside !== path && existsSync(outside) && WORKERS_NEED.every((need) => resolvesFrom(outside, need))
    ? outside
    : path;
}
