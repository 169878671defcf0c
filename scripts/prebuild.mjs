// Makes prebuilds/<platform>-<arch>/ for each argument, where "host" is this machine. With none, it makes all that this
// machine can: x86 Linux cross-builds the other two.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { checkLinuxAddon, checkMacAddon } from "./check-addon.mjs";
import { fetchMlx, wheelFor } from "./fetch-mlx.mjs";
import { fetchXGrammar } from "./fetch-xgrammar.mjs";
import { bin, HOST, root, run, stop } from "./tools.mjs";

const POSSIBLE = HOST === "linux-x64" ? [HOST, "linux-arm64", "darwin-arm64"] : [HOST];

/** @param {string} target @param {string} folder */
function addLibraries(target, folder) {
  const wheel = dirname(fetchMlx(wheelFor(target)));
  // MLX's CUDA build compiles kernels from its headers at run time.
  const unwanted = /\.dist-info|\/cmake$|\/share$|^nvidia/;
  const keepsHeaders = wheelFor(target).endsWith("cuda");
  const filter = (/** @type {string} */ path) =>
    !unwanted.test(relative(wheel, path)) && (keepsHeaders || !path.endsWith(`${sep}include`));
  cpSync(wheel, folder, { recursive: true, filter });

  const licenses = join(folder, "licenses");
  const xgrammar = fetchXGrammar();
  const metadata = readdirSync(wheel).find((name) => /^mlx.*\.dist-info$/.test(name)) ?? "";
  cpSync(join(root, "licenses"), licenses, { recursive: true });
  for (const [name, path] of Object.entries({
    "MLX.txt": join(wheel, metadata, "licenses", "LICENSE"),
    "XGrammar.txt": join(xgrammar, "LICENSE"),
    "XGrammar-NOTICE.txt": join(xgrammar, "NOTICE"),
    "DLPack.txt": join(xgrammar, "3rdparty", "dlpack", "LICENSE"),
    "node-addon-api.txt": join(root, "node_modules", "node-addon-api", "LICENSE.md"),
  })) {
    cpSync(path, join(licenses, name));
  }
  // picojson's licence is the comment at the head of its one file.
  const picojson = readFileSync(join(xgrammar, "3rdparty", "picojson", "picojson.h"), "utf8");
  writeFileSync(join(licenses, "picojson.txt"), picojson.slice(0, picojson.indexOf("*/") + 3));
}

/** @param {string} target */
function prebuild(target) {
  if (!POSSIBLE.includes(target)) stop(`this machine can build ${POSSIBLE.join(", ")}, but not ${target}.`);
  const [platform = "", arch = ""] = target.split("-");
  const folder = join(root, "prebuilds", target);
  const staging = join(root, ".cache", "prebuild", target);
  for (const stale of [folder, staging]) rmSync(stale, { recursive: true, force: true });
  addLibraries(target, join(staging, "artifacts"));
  run([
    bin("prebuildify"),
    ...["--napi", "--name", "mlx-inference", "--platform", platform, "--arch", arch],
    ...(platform === "linux" ? ["--tag-libc", "glibc"] : []),
    ...["--node-gyp", join(root, "scripts", "prebuild-addon.mjs")],
    ...["--cwd", staging, "--out", root, "--artifacts", join(staging, "artifacts")],
  ]);
  rmSync(staging, { recursive: true });
  return join(folder, readdirSync(folder).find((name) => name.endsWith(".node")) ?? "");
}

const wanted = process.argv.slice(2);
for (const name of wanted.length > 0 ? wanted : POSSIBLE) {
  const addon = prebuild(name === "host" ? HOST : name);
  // What `npm install` builds for its own machine need not suit any other.
  if (name !== "host") (name.startsWith("linux") ? checkLinuxAddon : checkMacAddon)(addon);
  console.log(`Made ${relative(root, addon)}.`);
}
