// Runs the C++ tests as an Arm program under qemu-user, on an x86 Linux machine. An argument selects tests by name.

import { join } from "node:path";
import { crossBuild } from "./cross-build.mjs";
import { findTool, run } from "./tools.mjs";

// Emulation is slow, and these use no kernel that the others do not.
const SLOW = [
  "soak",
  "[contiguous",
  "whisper: samples",
  "decoding:",
  "together [",
  "gpu-kernels",
  "-q4]",
  "a crowd that",
].map((name) => `-${name}`);

findTool("a compiler for Arm", [["aarch64-linux-gnu-g++"]], { linux: "apt install g++-aarch64-linux-gnu" });
const qemu = findTool("qemu-user", [["qemu-aarch64"]], { linux: "apt install qemu-user" });
const folder = crossBuild("linux-arm64", ["core_tests"]);
// The oldest server core with the dot product, so that a newer instruction would be caught.
run([
  ...qemu,
  "-cpu",
  "neoverse-n1",
  "-L",
  "/usr/aarch64-linux-gnu",
  join(folder, "core_tests"),
  ...(process.argv.length > 2 ? process.argv.slice(2) : SLOW),
]);
