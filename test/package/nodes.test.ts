import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { fetchArmNode, fetchNode } from "../../scripts/fetch-node.mjs";
import { ROOT } from "../support.js";
import { HOST } from "./app.js";
import { EXERCISED, installed, report, succeed } from "./support.js";

const others = [20, 22, 24].filter((major) => major !== Number.parseInt(process.versions.node, 10));

test.each(others)("Node %i runs the same prebuild", async (major) => {
  const node = fetchNode(major);
  expect(await report([node, "-p", "parseInt(process.versions.node)"])).toBe(major);
  expect(await report([node, "main.mjs"])).toEqual(EXERCISED);
});

test("the tests of the AI SDK provider and the server pass on Node 22", { timeout: 900_000 }, async () => {
  const node = fetchNode(22);
  const vitest = [node, join(ROOT, "node_modules/.bin/vitest"), "run", "test/ai-sdk/", "test/server/"];
  await succeed(vitest, ROOT, { PATH: dirname(node) + delimiter + process.env.PATH });
});

const crossBuilt = HOST === "linux-x64" && existsSync(join(installed, "prebuilds/linux-arm64"));

test.runIf(crossBuilt)("linux-arm64 under qemu writes what x64 does", { timeout: 900_000 }, async () => {
  const { text } = await report(["node", "generate.cjs"]);
  expect(text).toMatch(/^( [a-z]+){3}/);
  const system = fetchArmNode();
  // The oldest server core with the dot product.
  const qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", system, join(system, "usr/bin/node")];
  const emulated = await report([...qemu, "generate.cjs"], undefined, { PATH: process.env.PATH });
  expect(emulated).toMatchObject({ arch: "arm64", kernels: "neon", text });
});
