import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";

test("a Standard Schema types the reply's object and execute's argument", () => {
  const flags =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module node16 --types node --lib es2023,esnext.disposable";
  const result = spawnSync("npx", ["tsc", ...flags.split(" "), "test/tools/types.ts"], { cwd: ROOT, encoding: "utf8" });
  expect(result).toMatchObject({ stdout: "", status: 0 });
});
