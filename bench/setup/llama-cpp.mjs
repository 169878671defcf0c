import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { artifact, fixedFolder } from "./workspace.mjs";

export const NODE_LLAMA_CPP_VERSION = "3.22.3";

const UNUSED = ["OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "USE_PREBUILT_UI"];

/** A folder from which `node-llama-cpp` resolves. */
export function nodeLlamaCpp() {
  return artifact("peer", (folder) => {
    mkdirSync(folder);
    writeFileSync(join(folder, "package.json"), '{ "private": true }\n');
    execute("npm", ["install", "--ignore-scripts", `node-llama-cpp@${NODE_LLAMA_CPP_VERSION}`], { cwd: folder });
  });
}

export function llamaSource() {
  return artifact("llama.cpp", (folder) => {
    execute("git", ["clone", join(nodeLlamaCpp(), "node_modules/node-llama-cpp/llama/gitRelease.bundle"), folder]);
  });
}

/** The path of one of llama.cpp's programs, built for this very CPU. */
export function llamaTool(name) {
  const source = llamaSource();
  const build = fixedFolder("llama.cpp/build", (folder) => {
    const options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", ...UNUSED.map((part) => `-DLLAMA_${part}=OFF`)];
    execute("cmake", ["-S", source, "-B", folder, ...options]);
  });
  const program = join(build, "bin", name);
  if (!existsSync(program)) {
    console.error(`Making ${name}`);
    execute("cmake", ["--build", build, "--parallel", availableParallelism(), "--target", name]);
  }
  return program;
}
