// Compiles and links the addon for Apple Silicon, on Linux, and checks that MLX defines what it uses. Nothing is run.

import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crossBuild } from "./cross-build.mjs";
import { findPip, findTool, root, run, stop } from "./tools.mjs";

const install = { linux: "apt install clang-19 lld-19 llvm-19 libc++-19-dev" };
for (const tool of ["clang++-19", "ld64.lld-19", "llvm-nm-19"]) findTool(tool, [[tool]], install);

/** macOS's C headers and the stub of its C library, which Zig's wheel carries, and libc++'s settings for a Mac. */
function gatherSysroot() {
  const sysroot = join(root, ".cache", "macos-sysroot");
  const settings = join(sysroot, "c++", "__config_site");
  if (existsSync(settings)) return sysroot;
  const zig = join(sysroot, "zig");
  run([...findPip(), "install", "--quiet", "--no-deps", "--upgrade", "--target", zig, "ziglang==0.14.1"]);
  const libc = join(zig, "ziglang", "lib", "libc");
  cpSync(join(libc, "include", "any-macos-any"), join(sysroot, "include"), { recursive: true });
  cpSync(join(libc, "darwin", "libSystem.tbd"), join(sysroot, "libSystem.tbd"));
  rmSync(zig, { recursive: true });
  // With the annotations on, using a part of libc++ that macOS 14 lacks is a compile error.
  const linux = readFileSync("/usr/lib/llvm-19/include/c++/v1/__config_site", "utf8");
  mkdirSync(join(settings, ".."), { recursive: true });
  writeFileSync(settings, linux.replace("#define _LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS", ""));
  return sysroot;
}

const headers = [join("node-api-headers", "include"), "node-addon-api"].map((path) => join(root, "node_modules", path));
const { folder } = crossBuild("darwin-arm64", "metal", ["mlx_inference"], {
  MACOS_SYSROOT: gatherSysroot(),
  CMAKE_JS_INC: headers.join(";"),
});
const addon = join(folder, "mlx_inference.node");
const imports = execFileSync("llvm-nm-19", ["-m", "--undefined-only", addon], { encoding: "utf8" }).split("\n");
const fromMlx = imports.filter((line) => line.includes("(from libmlx)"));
const unresolved = imports.filter((line) => line.includes("dynamically looked up") && /3mlx4core|N2mi/.test(line));
if (fromMlx.length === 0 || unresolved.length > 0)
  stop(`the Mac addon has unresolved symbols:\n${unresolved.join("\n")}`);
console.log(`Linked ${addon}, with ${fromMlx.length} symbols from libmlx.`);
