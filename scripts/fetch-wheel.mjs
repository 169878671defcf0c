import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { findCmake, findPip, run, stop } from "./tools.mjs";

/**
 * Downloads a wheel, checks it and unpacks it into the folder, unless that exists.
 * @param {{ name: string, version: string, tag: string, sha256: string }} wheel
 * @param {string} folder
 */
export function fetchWheel(wheel, folder) {
  if (existsSync(folder)) return;
  const pip = findPip();
  mkdirSync(dirname(folder), { recursive: true });
  const staging = mkdtempSync(`${folder}.`);
  process.once("exit", () => rmSync(staging, { recursive: true, force: true }));
  const choice = ["--only-binary=:all:", "--python-version=3.12", `--platform=${wheel.tag}`];
  run([...pip, "download", "--no-deps", ...choice, "--dest", staging, `${wheel.name}==${wheel.version}`], {
    advice: "Check the connection to the Python package index.",
  });
  const file = join(staging, readdirSync(staging)[0] ?? "");
  const sha256 = createHash("sha256").update(readFileSync(file)).digest("hex");
  if (sha256 !== wheel.sha256) stop(`${wheel.name} has the SHA-256 ${sha256}, not the pinned ${wheel.sha256}.`);
  run([...findCmake(), "-E", "tar", "xf", file], { cwd: staging });
  rmSync(file);
  renameSync(staging, folder);
}
