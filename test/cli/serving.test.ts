import { join } from "node:path";
import { expect, test } from "vitest";
import { estimate } from "../../lib/index.js";
import { newFolder } from "../model/support.js";
import { qwen } from "../serving/support.js";
import { cli, piped } from "./support.js";

const folder = qwen();

test("fit prints the estimate for its flags", async () => {
  const flags = ["--quantize", "8", "--context-length", "2000", "--kv-encoding", "int4", "--device", "cpu"];
  const options = { quantize: 8, contextLength: 2000, kvCache: { encoding: "int4" }, device: "cpu" } as const;
  const { stdout } = await cli("fit", folder, "--json", "--memory-limit", "1.5GiB", ...flags);
  expect(JSON.parse(stdout)).toEqual({ ...(await estimate(folder, options)), tokensPerSecond: expect.any(Number) });
  expect(await cli("fit", folder, "--memory-limit", "10kB", ...flags)).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Fits: +no\n.*Peak memory: +[\d.]+ MB at 2,000 tokens\n/s),
    stderr: "",
  });
});

test("run finds its prompt in --prefix-dir", async () => {
  const args = ["run", folder, "Why? ".repeat(80), "--max-tokens", "5", "--stats", "--prefix-dir", newFolder()];
  const [first, second] = [await cli(...args), await cli(...args)];
  expect(first).toMatchObject({ code: 0, stderr: expect.not.stringContaining("cached") });
  expect(second).toEqual({ code: 0, stdout: first.stdout, stderr: expect.stringMatching(/\((256|384) cached\)/) });
});

test("run repeats a reply without a seed from --checkpoint", async () => {
  const args = [
    "run",
    folder,
    "Hi",
    "--temperature",
    "2",
    "--max-tokens",
    "30",
    "--checkpoint",
    join(newFolder(), "c"),
  ];
  const first = await cli(...args);
  expect(first.code).toBe(0);
  expect(await cli(...args)).toEqual(first);
});

test("chat outlasts its context with --overflow drop-oldest", async () => {
  const args = ["chat", folder, "--context-length", "100", "--max-tokens", "5", "--no-prefix-cache"];
  expect(await piped("Hello\n".repeat(12), ...args)).toMatchObject({ code: 1 });
  expect(await piped("Hello\n".repeat(12), ...args, "--overflow", "drop-oldest")).toMatchObject({
    code: 0,
    stderr: "",
  });
});

test.each([
  [["--memory-limit", "lots"], 2, "--memory-limit must be a size"],
  [["--memory-limit", "10kB"], 1, "memoryLimit"],
  [["--no-prefix-cache", "--prefix-memory-limit", "1MB"], 2, "--no-prefix-cache"],
  [["--prefix-disk-limit", "1GB"], 2, "--prefix-dir"],
])("run refuses %j", async (flags, code, message) => {
  expect(await cli("run", folder, "Hi", ...flags)).toEqual({
    code,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
