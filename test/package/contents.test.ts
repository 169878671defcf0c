import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fetchConda } from "../../scripts/fetch-node.mjs";
import { ROOT } from "../support.js";
import { NPM_INSTALL } from "./app.js";
import { filesIn, installed, newApp, places, succeed, tool } from "./support.js";

const files = filesIn(installed);

test("the package holds only what users need, and runs no script at install", () => {
  const top = ["LICENSE", "README.md", "assets", "dist", "licenses", "package.json", "prebuilds"];
  expect(readdirSync(installed).sort()).toEqual(top);
  expect(files.filter((path) => /\.(h|cmake|py|map|tsbuildinfo)$/.test(path))).toEqual([]);
  const { scripts } = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  expect(Object.keys(scripts).filter((name) => /^(pre|post)?install$/.test(name))).toEqual([]);
});

test("no file names the clone", () => {
  expect(files.filter((path) => readFileSync(join(installed, path)).includes(`${ROOT}/`))).toEqual([]);
});

test.each(readdirSync(join(installed, "prebuilds")))("every text that the notice names comes with %s", (platform) => {
  const notice = readFileSync(join(installed, "licenses/NOTICE.txt"), "utf8");
  const named = notice.match(/[\w./-]+(\.txt|LICENSE|COPYING)\b/g) ?? [];
  const licenses = join(installed, "prebuilds", platform, "licenses");
  const found = (name: string) => [licenses, installed, join(installed, "..")].some((at) => existsSync(join(at, name)));
  expect(named.filter((name) => !found(name))).toEqual([]);
  expect(readdirSync(licenses).filter((name) => !named.includes(name))).toEqual(["NOTICE.txt"]);
});

test("publint has nothing to say", async () => {
  await succeed([tool("publint"), "run", places.tarball, "--strict"]);
});

test("are-the-types-wrong finds no problem", async () => {
  await succeed([tool("attw"), places.tarball, "--no-definitely-typed"]);
});

test("strict TypeScript compiles against it, with its declarations checked", async () => {
  const app = newApp();
  const { devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const peers = ["@types/node", "@ai-sdk/provider"].map((name) => `${name}@${devDependencies[name]}`);
  await succeed(["npm", ...NPM_INSTALL, places.tarball, ...peers, "@types/json-schema"], app);
  const tsc = [join(ROOT, "node_modules/.bin/tsc"), "--noEmit", "--strict", "--exactOptionalPropertyTypes"];
  for (const settings of [
    "--module node16 --moduleResolution node16 consumer.mts consumer.cts",
    "--module esnext --moduleResolution bundler consumer.mts",
  ]) {
    await succeed([...tsc, ..."--target es2022 --lib es2022 --types node".split(" "), ...settings.split(" ")], app);
  }
});

test.runIf(process.platform === "linux" && process.arch === "x64")("actionlint passes the workflow", async () => {
  const actionlint = join(fetchConda("actionlint=1.7.12"), "bin");
  const workflow = ".github/workflows/build.yml";
  await succeed([join(actionlint, "actionlint"), workflow], ROOT, { PATH: actionlint });
});
