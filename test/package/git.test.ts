import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";
import { HOST } from "./app.js";
import { EXERCISED, newApp, newFolder, PACKAGE, report, succeed } from "./support.js";

test("an install from git builds the last commit for this machine", { timeout: 1_800_000 }, async () => {
  const app = newApp();
  const cache = newFolder();
  await succeed(["npm", "install", "--no-audit", "--no-fund", `git+${pathToFileURL(ROOT)}`], app, {
    PATH: process.env.PATH,
    npm_config_cache: cache,
    // npm clones into a new folder of its cache each time. With these, ccache sees the same relative paths.
    CCACHE_BASEDIR: cache,
    CCACHE_NOHASHDIR: "true",
  });
  expect(readdirSync(join(app, PACKAGE, "prebuilds"))).toEqual([HOST]);
  expect(await report(["node", "main.mjs"], app)).toEqual(EXERCISED);
});
