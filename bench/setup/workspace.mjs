import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const benchFile = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

const workspace = resolve(process.env.MLX_INFERENCE_BENCH_DIR || benchFile("../.cache/bench"));

/** The path of a file or folder that `make` writes once. It appears only when whole, so an interrupted run is redone. */
export function artifact(name, make) {
  const path = join(workspace, name);
  if (existsSync(path)) return path;
  console.error(`Making ${name}`);
  const partial = `${path}.partial`;
  mkdirSync(dirname(path), { recursive: true });
  rmSync(partial, { recursive: true, force: true });
  make(partial);
  renameSync(partial, path);
  return path;
}

/** As `artifact`, for a folder that records its own path and so cannot be renamed. `make` must be safe to repeat. */
export function fixedFolder(name, make) {
  const path = join(workspace, name);
  artifact(`${name}.done`, (stamp) => {
    mkdirSync(path, { recursive: true });
    make(path);
    writeFileSync(stamp, "");
  });
  return path;
}

export function cachedValue(name, compute) {
  const path = artifact(`${name}.json`, (partial) => writeFileSync(partial, JSON.stringify(compute())));
  return JSON.parse(readFileSync(path, "utf8"));
}
