import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { MLX_VERSION } from "../../lib/cuda/runtime.js";
import { systemInfo } from "../../lib/index.js";
import { startNode } from "../model/child.js";
import { newFolder } from "../model/support.js";
import { ROOT } from "../support.js";
import { cli } from "./support.js";

afterEach(() => void vi.unstubAllEnvs());

/** An empty cache, and a python3 that runs this in pip's target. Returns the runtime's folder. */
function withPip(script: string): string {
  const home = newFolder();
  mkdirSync(join(home, "bin"));
  writeFileSync(join(home, "bin/python3"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv("PATH", `${home}/bin:${process.env.PATH}`);
  vi.stubEnv("XDG_CACHE_HOME", home);
  return join(home, `mlx-inference/cuda-${MLX_VERSION}`);
}

const WHICH_MLX = `require("./dist/index.js").systemInfo().then(() =>
  console.log(require("fs").readFileSync("/proc/self/maps", "utf8").match(/\\S+libmlx.so/)[0]))`;
const whichMlx = () => startNode(["-e", WHICH_MLX]).ended;

test("the pinned runtime is the MLX that the addon is built against", async () => {
  expect((await systemInfo()).mlxVersion).toBe(MLX_VERSION);
});

describe.runIf(process.platform === "linux" && process.arch === "x64")("setup cuda", () => {
  test("its MLX is loaded from then on, until it is removed", async () => {
    const folder = withPip(`echo "$@" > arguments; cp -r "${ROOT}/.cache/mlx/${MLX_VERSION}-linux-x64-cpu/"mlx* .`);
    expect(await cli("setup", "cuda")).toMatchObject({ code: 0, stdout: `${folder}\n` });
    expect(readFileSync(join(folder, "arguments"), "utf8")).toContain("--require-hashes");
    expect(readFileSync(join(folder, "requirements.txt"), "utf8")).toContain(`mlx-cuda-13==${MLX_VERSION} --hash`);
    expect(await cli("setup", "cuda")).toMatchObject({ code: 0, stdout: `${folder}\n` });
    expect(await whichMlx()).toMatchObject({ stdout: `${folder}/mlx/lib/libmlx.so\n`, stderr: "" });

    expect((await cli("setup", "cuda", "--remove")).code).toBe(0);
    expect(existsSync(folder)).toBe(false);
  });

  test("a runtime that does not load gives one warning, and the CPU", async () => {
    const folder = withPip("mkdir -p mlx/lib; echo damaged > mlx/lib/libmlx.so");
    await cli("setup", "cuda");
    const { code, stdout, stderr } = await whichMlx();
    expect({ code, warnings: stderr.match(/MLX_INFERENCE_CUDA/g)?.length }).toEqual({ code: 0, warnings: 1 });
    expect(stdout).not.toContain(folder);
  });

  test("a download that fails leaves nothing", async () => {
    const folder = withPip("touch part; echo no route >&2; exit 1");
    expect(await cli("setup", "cuda")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no route.*pip did not/s),
    });
    expect(readdirSync(join(folder, ".."))).toEqual([]);
    expect((await cli("setup", "rocm")).code).toBe(2);
  });
});
