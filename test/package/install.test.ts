import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";
import { appWithout, EXERCISED, installed, newApp, places, report, succeed, tool } from "./support.js";

test.each(["main.mjs", "main.cjs"])("the tarball generates, embeds and transcribes from %s", async (program) => {
  expect(await report(["node", program])).toEqual(EXERCISED);
});

test("the tarball describes a picture", async () => {
  const app = appWithout(/^$/);
  cpSync(join(ROOT, "examples/image.mjs"), join(app, "image.mjs"));
  const { stdout } = await succeed(
    ["node", "image.mjs", join(ROOT, "test/fixtures/media-prompts/files/house.jpg")],
    app,
  );
  expect(stdout).toMatch(/house/i);
});

test("import and require share one copy of every entry point, which needs no optional peer", async () => {
  const different = { ".": [], "./ai-sdk": [], "./server": [] };
  expect(await report(["node", "one-copy.mjs"])).toEqual({ different, oneClass: true });
});

test("MLX and its libraries are loaded from the package", async () => {
  const { libraries } = await report(["node", "generate.cjs"]);
  const ours = libraries.filter((path: string) => /mlx-inference[^/]*\.node$|\/lib(mlx|gfortran)/.test(path));
  expect(ours.length).toBeGreaterThanOrEqual(2);
  expect(ours.filter((path: string) => !path.startsWith(installed))).toEqual([]);
});

test("the command is linked, and runs", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const { stdout } = await succeed([join(places.app, "node_modules/.bin/mlx-inference"), "--version"]);
  expect(stdout).toBe(`${version}\n`);
});

test("pnpm installs it with nothing hoisted, and asks to approve no build", async () => {
  const app = newApp();
  const flags = ["--config.hoist=false", "--config.strict-dep-builds=true", `--store-dir=${join(app, "store")}`];
  await succeed([tool("pnpm"), "add", ...flags, places.tarball], app);
  expect(await report(["node", "main.mjs"], app)).toEqual(EXERCISED);
});
