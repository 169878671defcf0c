import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compare, FORMATS, prepare } from "../../lib/cli/doctor/self-test.js";
import { systemInfo } from "../../lib/index.js";
import { startNode } from "../model/child.js";
import { editWeights, newFolder, open } from "../model/support.js";
import { ROOT } from "../support.js";
import { MAIN } from "./support.js";

async function doctor(env: NodeJS.ProcessEnv, main = MAIN) {
  const { code, stdout, stderr } = await startNode([main, "doctor", "--json"], env).ended;
  const { ok, checks } = JSON.parse(stdout);
  expect([ok, stderr]).toEqual([code === 0, ""]);
  return { code, ...Object.fromEntries(checks.map(({ name, ...check }) => [name, check])) };
}

const found = (status: string, text: string) => ({ status, detail: expect.stringContaining(text) });

test("it describes the machine and passes, without ffmpeg, and leaves no file", async () => {
  const [scratch, { device, kernels, mlxVersion }] = [newFolder(), await systemInfo()];
  const cache = join(scratch, "not/yet");
  expect(await doctor({ PATH: "", TMPDIR: scratch, HF_HUB_CACHE: cache })).toMatchObject({
    code: 0,
    Versions: found("ok", process.versions.node),
    Cache: found("ok", cache),
    ffmpeg: found("warning", "brew install ffmpeg"),
    Addon: found("ok", `.node, MLX ${mlxVersion}`),
    Device: found("ok", device),
    Kernels: found("ok", kernels),
    ...Object.fromEntries(Object.keys(FORMATS).map((name) => [`${name} on ${device}`, found("ok", "logits")])),
  });
  expect(readdirSync(scratch)).toEqual([]);
});

test("it passes on the path that GPUs take, and prints a line for each check", async () => {
  const { code, stdout } = await startNode([MAIN, "doctor"], { MLX_INFERENCE_KERNELS: "mlx" }).ended;
  expect(code).toBe(0);
  expect(stdout).toMatch(/^ok +Kernels +mlx$.*^ok +4-bit on \w+ +logits/ms);
});

test("a copy without its addon fails with the remedy, after the checks that need none", async () => {
  const copy = newFolder();
  for (const name of ["dist", "package.json"]) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  expect(await doctor({}, join(copy, MAIN))).toMatchObject({
    code: 1,
    Tokenizer: found("ok", "tokenizers"),
    Addon: { ...found("failed", "npm run compile"), code: "NATIVE_LOAD_FAILED" },
  });
});

test("folders that cannot be used fail with the remedy", async () => {
  const file = join(newFolder(), "file");
  writeFileSync(file, "");
  expect(await doctor({ TMPDIR: file, HF_HUB_CACHE: join(file, "hub") })).toMatchObject({
    code: 1,
    Cache: found("failed", "set HF_HUB_CACHE"),
    "float32 on cpu": found("failed", "Set TMPDIR"),
  });
});

const scaled = (name: string, factor: number) => (folder: string) =>
  editWeights(folder, (weights) => ({ ...weights, [name]: weights[name].mul(factor) }));

function otherRope(folder: string) {
  const path = join(folder, "config.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), rope_theta: 5000 }));
}

test.each([
  ["positions", otherRope],
  ["attention", scaled("model.layers.1.self_attn.q_proj.weight", 0.5)],
  ["one MLP", scaled("model.layers.1.mlp.gate_proj.weight", 0.7)],
])("the self-test sees a fault in %s, even at its widest limit", async (_, spoil) => {
  const folder = newFolder();
  const expected = await prepare(folder, FORMATS.float32);
  await spoil(folder);
  expect(await compare(await open(folder), expected, FORMATS["4-bit"].limit)).toMatchObject({ passed: false });
});
