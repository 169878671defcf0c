import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { findCmake, findPip, run, stop } from "./tools.mjs";

/**
 * Downloads a wheel, checks it and unpacks it into the folder, unless that exists. Without a tag, it takes the sdist.
 * @param {{ name: string, version: string, tag?: string, sha256: string }} wheel
 * @param {string} folder
 */
export function fetchWheel(wheel, folder) {
  if (existsSync(folder)) return;
  const pip = findPip();
  mkdirSync(dirname(folder), { recursive: true });
  const staging = mkdtempSync(`${folder}.`);
  process.once("exit", () => rmSync(staging, { recursive: true, force: true }));
  const choice = wheel.tag
    ? ["--only-binary=:all:", "--python-version=3.12", `--platform=${wheel.tag}`]
    : [`--no-binary=${wheel.name}`];
  // pip runs an sdist's own code to read its metadata, so it has to check the hash too.
  const pin = join(staging, "pin.txt");
  writeFileSync(pin, `${wheel.name}==${wheel.version} --hash=sha256:${wheel.sha256}`);
  run([...pip, "download", "--no-deps", ...choice, "--dest", staging, "--requirement", pin], {
    advice: "Check the connection to the Python package index.",
  });
  rmSync(pin);
  const file = join(staging, readdirSync(staging)[0] ?? "");
  const sha256 = createHash("sha256").update(readFileSync(file)).digest("hex");
  if (sha256 !== wheel.sha256) stop(`${wheel.name} has the SHA-256 ${sha256}, not the pinned ${wheel.sha256}.`);
  run([...findCmake(), "-E", "tar", "xf", file], { cwd: staging });
  rmSync(file);
  renameSync(staging, folder);
}
