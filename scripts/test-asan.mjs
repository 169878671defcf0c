// Runs the C++ tests under AddressSanitizer, on Linux. An argument selects tests by name.

import { join } from "node:path";
import { buildApart } from "./cross-build.mjs";
import { run } from "./tools.mjs";

const flags = {
  // The sanitizer makes GCC see uninitialized values in every empty std::optional. The other builds keep that warning.
  CMAKE_CXX_FLAGS: "-fsanitize=address -fno-omit-frame-pointer -g1 -Wno-maybe-uninitialized",
  // The test is of our own code, and this saves minutes.
  XGRAMMAR_OPTIONS: "-fno-sanitize=address;-O0;-g0",
};
const folder = buildApart("asan", `linux-${process.arch}-cpu`, ["core_tests"], flags);
// The emulator of GPU kernels switches stacks, which the sanitizer cannot follow.
run([join(folder, "core_tests"), ...(process.argv.length > 2 ? process.argv.slice(2) : ["-gpu-kernels"])]);
