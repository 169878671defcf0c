// What can be known of a prebuild without running it: that it loads nothing from the machine that built it.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { findTool, stop } from "./tools.mjs";

/** @param {string[]} command */
const output = ([program = "", ...args]) => execFileSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 28 });

/** @param {string} text @param {RegExp} pattern */
const captures = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match[1] ?? "");

/** @param {string} addon @param {string} what @param {string[]} faults */
function refuse(addon, what, faults) {
  if (faults.length > 0) stop(`${addon} ${what}:\n${faults.join("\n")}`);
}

/** It must load on Ubuntu 22.04, the oldest system that MLX does. @param {string} addon */
export function checkLinuxAddon(addon) {
  const elf = output(["readelf", "--dynamic", "--version-info", addon]);
  const paths = captures(elf, /Library r(?:un)?path: \[(.*)\]/g);
  if (`${paths}` !== "$ORIGIN/mlx/lib") stop(`${addon} looks for libraries in "${paths}".`);
  const newer = [
    ...captures(elf, /Name: (GLIBC_2\.\d+)/g).filter((name) => Number(name.split(".")[1]) > 35),
    ...captures(elf, /Name: (GLIBCXX_3\.4\.\d+)/g).filter((name) => Number(name.split(".")[2]) > 30),
  ];
  refuse(addon, "needs newer libraries than glibc 2.35 and GCC 12's", newer);
}

/**
 * Apple Silicon runs no code without a signature. An ad-hoc one is a hash of each page, which any later edit breaks.
 * @param {string} path
 * @param {string} headers
 */
function isSigned(path, headers) {
  const file = readFileSync(path);
  const blobs = Number(captures(headers, /LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)/g)[0]);
  if (!blobs) return false;
  // The first of the signature's blobs is the code directory.
  const directory = file.subarray(blobs + file.readUInt32BE(blobs + 16));
  const [hashes = 0, pages = 0, limit = 0] = [16, 28, 32].map((offset) => directory.readUInt32BE(offset));
  const pageBytes = 2 ** directory.readUInt8(39);
  const matches = (/** @type {number} */ page) =>
    createHash("sha256")
      .update(file.subarray(page * pageBytes, Math.min(limit, (page + 1) * pageBytes)))
      .digest()
      .equals(directory.subarray(hashes + 32 * page, hashes + 32 * (page + 1)));
  return limit === blobs && pages * pageBytes >= limit && [...Array(pages).keys()].every(matches);
}

/** @param {string} addon */
export function checkMacAddon(addon) {
  const install = { linux: "apt install llvm-19", darwin: "xcode-select --install" };
  const objdump = findTool("llvm-objdump", [["llvm-objdump-19"], ["objdump"]], install);
  const nm = findTool("llvm-nm", [["llvm-nm-19"], ["nm"]], install);
  const libraries = join(dirname(addon), "mlx", "lib");
  const mlx = join(libraries, "libmlx.dylib");

  for (const path of [addon, mlx]) {
    const headers = output([...objdump, "--macho", "--private-headers", path]);
    if (!isSigned(path, headers)) stop(`${path} has no valid signature.`);
    const found = (/** @type {string} */ name) =>
      /^\/(usr\/lib|System)\//.test(name) || existsSync(join(libraries, name.replace(/^@(rpath|loader_path)/, "")));
    const loaded = captures(headers, /LC_LOAD_DYLIB\s+cmdsize \d+\s+name (\S+)/g);
    refuse(
      path,
      "loads what neither macOS nor the prebuild has",
      loaded.filter((name) => !found(name)),
    );
    const paths = captures(headers, /LC_RPATH\s+cmdsize \d+\s+path (\S+)/g);
    if (path === addon && `${paths}` !== "@loader_path/mlx/lib") stop(`${addon} looks for libraries in "${paths}".`);
  }
  if (!existsSync(join(libraries, "mlx.metallib"))) stop(`${libraries} lacks mlx.metallib.`);

  const exported = new Set(output([...nm, "-j", "--extern-only", "--defined-only", mlx]).split("\n"));
  const imports = output([...nm, "-m", "--undefined-only", addon]);
  const fromMlx = captures(imports, /(\S+) \(from libmlx\)/g);
  if (fromMlx.length === 0) stop(`${addon} takes nothing from libmlx.`);
  refuse(addon, "has symbols that will not resolve", [
    ...fromMlx.filter((name) => !exported.has(name)),
    ...captures(imports, /(\S+) \(dynamically looked up\)/g).filter((name) => /3mlx4core|N2mi|8xgrammar/.test(name)),
  ]);
}
