// Other builds of Node, and programs that only tests need. As a command, it prints the path of each release that it is
// asked for: `node scripts/fetch-node.mjs 22 24`.

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findTool, root, stop } from "./tools.mjs";

/** Standard output is kept for the paths. @param {string[]} command */
const run = ([program = "", ...args]) => execFileSync(program, args, { stdio: ["ignore", 2, 2] });

/** Fills a folder of .cache/, unless that has been done. @param {string} name @param {(folder: string) => void} fill */
function cached(name, fill) {
  const folder = join(root, ".cache", name);
  // A conda environment holds its own path, so it cannot be made elsewhere and renamed.
  const stamp = join(folder, "complete");
  if (existsSync(stamp)) return folder;
  rmSync(folder, { recursive: true, force: true });
  fill(folder);
  writeFileSync(stamp, "");
  return folder;
}

/** Returns the folder of an environment with this package of conda-forge. @param {string} spec Such as "nodejs=22". */
export function fetchConda(spec) {
  return cached(join("conda", spec.replace("=", "-")), (folder) => {
    const micromamba = findTool("micromamba", [["micromamba"]], {
      linux: "see https://mamba.readthedocs.io",
      darwin: "brew install micromamba",
    });
    const place = ["--root-prefix", join(root, ".cache", "conda", "root"), "--prefix", folder];
    run([...micromamba, "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", ...place, spec]);
  });
}

/** The path of the program. @param {number | string} major */
export const fetchNode = (major) => join(fetchConda(`nodejs=${major}`), "bin", "node");

/** The one that this machine's own packages come from. */
function debianMirror() {
  const indexes = execFileSync("apt-get", ["update", "--print-uris"], { encoding: "utf8" });
  return /'(\S+\/debian)\/dists\//.exec(indexes)?.[1] ?? stop("Node for arm64 can be fetched only on Debian.");
}

/**
 * Debian 13's Node 20 for arm64 with all that it needs, as a root folder for `qemu-aarch64 -L`. apt keeps its state
 * within that folder, and installs nothing.
 */
export function fetchArmNode() {
  return cached("node-arm64", (folder) => {
    const state = join(folder, "apt");
    for (const part of ["lists", "archives"]) mkdirSync(join(state, part, "partial"), { recursive: true });
    const key = "/usr/share/keyrings/debian-archive-keyring.gpg";
    writeFileSync(join(state, "sources.list"), `deb [signed-by=${key}] ${debianMirror()} trixie main\n`);
    writeFileSync(join(state, "status"), "");
    const settings = Object.entries({
      "APT::Architecture": "arm64",
      "APT::Architectures": "arm64",
      "Dir::Etc::SourceList": join(state, "sources.list"),
      "Dir::Etc::SourceParts": "-",
      "Dir::State": state,
      "Dir::State::status": join(state, "status"),
      "Dir::Cache": state,
    }).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
    const apt = ["apt-get", "-qq", ...settings];
    run([...apt, "update"]);
    run([...apt, "install", "--download-only", "--no-install-recommends", "nodejs"]);
    for (const name of readdirSync(join(state, "archives")).filter((name) => name.endsWith(".deb"))) {
      run(["dpkg-deb", "--extract", join(state, "archives", name), folder]);
    }
    rmSync(state, { recursive: true });
    symlinkSync("usr/lib", join(folder, "lib"));
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const major of process.argv.slice(2)) console.log(fetchNode(major));
}
