#!/usr/bin/env node
// prebuildify runs this in place of node-gyp, and then takes the addon from build/Release in the working folder.

import { join, resolve } from "node:path";
import { crossBuild } from "./cross-build.mjs";
import { gatherSysroot } from "./macos-sysroot.mjs";
import { findCmake, HOST, root, run } from "./tools.mjs";

/** Returns CMake's folder. @param {string} target */
function build(target) {
  if (target === HOST) {
    run([process.execPath, join(root, "scripts", "build.mjs")]);
    return join(root, "build");
  }
  return crossBuild(target, ["mlx_inference"], target === "darwin-arm64" ? { MACOS_SYSROOT: gatherSysroot() } : {});
}

const folder = build(`${process.env.PREBUILD_PLATFORM}-${process.env.PREBUILD_ARCH}`);
run([...findCmake(), "--install", folder, "--strip", "--prefix", resolve("build", "Release")]);
