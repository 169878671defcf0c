// Checks formatting, lint rules, includes and types. With --write, it formats instead of complaining.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { bin, findPip, root, run } from "./tools.mjs";

// Versions of clang-format disagree, so it is pinned.
const CLANG_FORMAT = "clang-format==23.1.5";
const NATIVE = ["*.cpp", "*.h", "*.metal", "*.cu"];
const write = process.argv.includes("--write");

const folder = join(root, ".cache", CLANG_FORMAT.replace("==", "-"));
if (!existsSync(folder)) run([...findPip(), "install", "--quiet", "--target", folder, CLANG_FORMAT]);
const listing = execFileSync("git", ["ls-files", "-z", "-co", "--exclude-standard", ...NATIVE], { cwd: root });
const sources = String(listing)
  .split("\0")
  .filter((path) => path && existsSync(join(root, path)));
const clangFormat = join(folder, "clang_format", "data", "bin", "clang-format");

run([clangFormat, ...(write ? ["-i"] : ["--dry-run", "--Werror"]), ...sources], {
  advice: "Run `npm run lint -- --write`.",
});
run([process.execPath, "scripts/check-includes.mjs"]);
run([bin("biome"), "check", "--error-on-warnings", ...(write ? ["--write"] : [])]);
run([bin("tsc"), "--noEmit"]);
run([bin("tsc"), "--project", "scripts"]);
run([process.execPath, "scripts/api-reference.mjs", ...(write ? [] : ["--check"])]);
