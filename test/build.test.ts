import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "./support.js";

/** Runs the build in an empty project, with only these programs on the path and perhaps a pip that is a shell script. */
function buildWith(programs: string[], pip?: string) {
  const project = mkdtempSync(join(tmpdir(), "mlx-inference-build-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  cpSync(join(ROOT, "scripts"), join(project, "scripts"), { recursive: true });
  const PATH = join(project, "bin");
  mkdirSync(PATH);
  for (const name of programs) {
    symlinkSync(execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim(), join(PATH, name));
  }
  if (pip) writeFileSync(join(PATH, "pip"), `#!/bin/sh\n${pip}\n`, { mode: 0o755 });
  return spawnSync(process.execPath, ["scripts/build.mjs"], { cwd: project, env: { PATH }, encoding: "utf8" });
}

test.each([
  [/needs CMake.*install cmake/, []],
  [/needs a C\+\+20 compiler.*(install g\+\+|xcode-select)/, ["cmake"]],
  [/needs Make or Ninja/, ["cmake", "c++"]],
  [/needs pip.*install python/, ["cmake", "c++", "make"]],
])("a missing tool stops the build with %s", (message, programs) => {
  expect(buildWith(programs)).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
});

test("a wheel with another hash is refused", () => {
  const pip = 'while [ $# -gt 0 ]; do [ "$1" = --dest ] && echo other > "$2/mlx.whl"; shift; done; exit 0';
  const { status, stderr } = buildWith(["cmake", "c++", "make"], pip);
  expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringContaining("not the pinned") });
});
