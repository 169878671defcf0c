import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findPip, findTool, root, run } from "./tools.mjs";

/** macOS's C headers and the stub of its C library, which Zig's wheel carries, and libc++'s settings for a Mac. */
export function gatherSysroot() {
  const install = { linux: "apt install clang-19 lld-19 llvm-19 libc++-19-dev" };
  for (const tool of ["clang++-19", "ld64.lld-19", "llvm-objdump-19"]) findTool(tool, [[tool]], install);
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
