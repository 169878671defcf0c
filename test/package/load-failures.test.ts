import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fetchConda, fetchNode } from "../../scripts/fetch-node.mjs";
import { HOST } from "./app.js";
import { appWithout, installed, newFolder, places, refusal, report, succeed, tool } from "./support.js";

const pretending = (system: object, app = places.app) =>
  report(["node", "--require=./pretend.cjs", "first-use.cjs"], app, { PRETEND: JSON.stringify(system) });

test("where it loads, the loaders do go to the hub", async () => {
  const { requests, outcomes } = await report(["node", "first-use.cjs"]);
  expect(requests).toBeGreaterThanOrEqual(5);
  expect(outcomes.join()).not.toContain("NATIVE_LOAD_FAILED");
});

test.each([
  ["Windows", { platform: "win32", arch: "x64" }, /this is win32-x64.*WSL 2/],
  ["an Intel Mac", { platform: "darwin", arch: "x64", cpu: "Intel(R) Core(TM) i7" }, /Apple Silicon.*fall back/],
  ["Rosetta", { platform: "darwin", arch: "x64", cpu: "VirtualApple @ 2.50GHz" }, /Rosetta.*arm64 build of Node/],
  ["32-bit Arm", { platform: "linux", arch: "arm" }, /this is linux-arm\./],
  ["macOS 13", { platform: "darwin", arch: "arm64", release: "22.6.0" }, /macOS 14 or later.*Update/],
])("a system that passes for %s", async (_, system, message) => {
  expect(await pretending(system)).toEqual(refusal(message));
});

test.runIf(existsSync(join(installed, "prebuilds/darwin-arm64")))("a Mac without mlx.metallib", async () => {
  const outcome = await pretending({ platform: "darwin", arch: "arm64" }, appWithout(/\.metallib$/));
  expect(outcome).toEqual(refusal(/darwin-arm64\/mlx\/lib\/mlx\.metallib is missing\. Install/));
});

test.each([
  ["MLX", /libmlx\./, /library .* is missing\. Install.*libmlx/s],
  ["its prebuild", new RegExp(`prebuilds/${HOST}/`), /no addon for this platform.*Install a release/],
])("a package without %s", async (_, files, message) => {
  expect(await report(["node", "first-use.cjs"], appWithout(files))).toEqual(refusal(message));
});

test("a package without the speech detector's weights", async () => {
  const { outcomes } = await report(["node", "first-use.cjs"], appWithout(/silero.*safetensors$/));
  expect(outcomes).toContainEqual(expect.stringMatching(/^NATIVE_LOAD_FAILED: .*safetensors is missing\. Install/));
});

describe.runIf(HOST === "linux-x64")("Linux", () => {
  test("without LAPACK", async () => {
    const outcome = await report(["node", "first-use.cjs"], appWithout(/liblapack/));
    expect(outcome).toEqual(refusal(/library .* is missing\. Install.*liblapack/s));
  });

  test("with glibc 2.28", async () => {
    const old = join(fetchConda("sysroot_linux-64=2.28"), "x86_64-conda-linux-gnu/sysroot/lib64");
    const node = [join(old, "ld-linux-x86-64.so.2"), "--library-path", old, fetchNode(22)];
    expect(await report([...node, "first-use.cjs"])).toEqual(refusal(/needs glibc 2\.35.*Ubuntu 22\.04/));
  });

  test("with the libstdc++ of GCC 10", async () => {
    const LD_LIBRARY_PATH = join(fetchConda("libstdcxx-ng=10"), "lib");
    const outcome = await report(["node", "first-use.cjs"], places.app, { LD_LIBRARY_PATH });
    expect(outcome).toEqual(refusal(/libstdc\+\+ of GCC 12.*LD_LIBRARY_PATH/));
  });

  test("that node-gyp-build takes for Alpine", async () => {
    const outcome = await report(["node", "first-use.cjs"], places.app, { LIBC: "musl" });
    expect(outcome).toEqual(refusal(/has musl.*bookworm/));
  });
});

describe("esbuild", () => {
  // An ES module has no `require` until its author adds one, and no __filename.
  const REQUIRE = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';

  test.each([
    ["bundle.cjs", []],
    ["bundle.mjs", ["--format=esm", `--banner:js=${REQUIRE}`]],
  ])("swallows it into %s", async (name, flags) => {
    const bundle = join(newFolder(), name);
    await succeed([tool("esbuild"), "first-use.cjs", "--bundle", "--platform=node", `--outfile=${bundle}`, ...flags]);
    expect(await report(["node", bundle])).toEqual(refusal(/has been bundled.*Mark it as external/));
  });

  test("leaves it working as an external", async () => {
    const app = appWithout(/^$/);
    const flags = ["--bundle", "--platform=node", "--external:mlx-inference", "--outfile=out/bundle.cjs"];
    await succeed([tool("esbuild"), "generate.cjs", ...flags], app);
    expect((await report(["node", "out/bundle.cjs"], app)).text).toMatch(/^( [a-z]+){3}/);
  });
});
