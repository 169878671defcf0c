import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { execute } from "../command.mjs";
import { artifact, benchFile } from "../setup/workspace.mjs";

/** `name` is "bandwidth" for memory, or "disk". */
export function bandwidthProgram(name = "bandwidth") {
  const source = benchFile(`${name}.cpp`);
  const version = createHash("sha256").update(readFileSync(source)).digest("hex").slice(0, 8);
  const native = process.arch === "x64" ? "-march=native" : "-mcpu=native";
  return artifact(`${name}-${version}`, (path) => {
    execute(process.env.CXX || "c++", ["-std=c++17", "-O3", native, "-pthread", source, "-o", path]);
  });
}

/** Both in bytes a second. */
export const readBandwidth = (threads) => Number(execute(bandwidthProgram(), [threads]).stdout);
export const diskBandwidth = (path) => Number(execute(bandwidthProgram("disk"), [path]).stdout);
