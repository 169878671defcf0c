import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support.js";
import { EXERCISED, places, report, succeed, tool } from "./support.js";

const SUITES = ["everything", "realms", "forgetful"];

/** A file for each of these parts of app/suite.cjs. */
function writeTests(suites: string[], kind: "cjs" | "mjs"): void {
  const folder = join(places.app, "tests");
  mkdirSync(folder);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [index, name] of suites.entries()) {
    const source = {
      cjs: `require("../suite.cjs").${name}(require("mlx-inference"));`,
      mjs: `import * as library from "mlx-inference"; import suite from "../suite.cjs"; suite.${name}(library);`,
    };
    writeFileSync(join(folder, `${index}.test.${kind}`), source[kind]);
  }
}

async function jest(suites: string[], ...flags: string[]) {
  writeTests(suites, "cjs");
  const config = { testRegex: "tests/.*cjs$", testTimeout: 200_000, cacheDirectory: join(places.scratch, "jest") };
  const { stdout, stderr } = await succeed([tool("jest"), "--config", JSON.stringify(config), "--json", ...flags]);
  expect(JSON.parse(stdout), stderr).toMatchObject({ numPassedTestSuites: suites.length, openHandles: [] });
  expect(stderr).not.toMatch(/Warning|did not exit|failed to exit/);
}

test("Jest in band", () => jest(SUITES, "--runInBand"));

test("Jest finds no open handles", () => jest([...SUITES, "probing"], "--detectOpenHandles"));

// Without its cache of timings, Jest does not decide that the files are too quick for workers.
test("Jest in workers", () => jest(SUITES, "--maxWorkers=2", "--no-cache"));

test("Jest forced to exit in the middle of a reply", () => jest(["abandoning"], "--runInBand", "--forceExit"));

test.each(["threads", "forks"])("Vitest with %s", async (pool) => {
  writeTests(SUITES, "mjs");
  const vitest = [join(ROOT, "node_modules/.bin/vitest"), "run", "--globals", "--reporter=json"];
  const result = await report([...vitest, `--pool=${pool}`, "--maxWorkers=2", "--testTimeout=200000"]);
  expect(result.testResults.map(({ status }: { status: string }) => status)).toEqual(SUITES.map(() => "passed"));
});

test("worker threads, one after another, and beside one that is terminated in a call", async () => {
  expect(await report(["node", "workers.cjs"])).toEqual({ result: EXERCISED, terminated: 1, distinctVectors: 1 });
});
