import { expect, test, vi } from "vitest";
import { usualKernels } from "../../lib/cli/bench/kernels.js";
import { measure } from "../../lib/cli/bench/timing.js";
import { benchModel } from "../../lib/cli/bench/workloads.js";
import { checkpoint, open, roomy } from "../model/support.js";
import { fixture } from "../retrieval/support.js";
import { cli, start } from "./support.js";

const folder = checkpoint("llama-f32");
const rate = (runs: number) => ({ median: expect.toSatisfy((x) => x > 0), runs: Array(runs).fill(expect.any(Number)) });

test("a rate is the median of the runs after the warm-up", async () => {
  let clock = 0;
  const now = vi.spyOn(performance, "now").mockImplementation(() => clock);
  const milliseconds = [9000, 100, 500, 50, 200];
  const trial = async () => {
    clock += milliseconds.shift() as number;
    return 10;
  };
  const rates = await measure({ trial }, { runs: 4, onRound() {} }).finally(() => now.mockRestore());
  expect(rates).toEqual({ trial: { median: 75, runs: [100, 20, 200, 50] } });
});

test("it runs the sizes that it reports", async () => {
  const model = await open(folder, { contextLength: 100, prefixCache: false });
  const generate = vi.spyOn(model, "generate");
  const sizes = { maxTokens: 99, batch: 2 };
  const results = await benchModel(model, sizes, { runs: 1, onRound() {} }, new AbortController().signal);
  expect(results).toMatchObject({ promptTokens: 99, ...sizes });
  const round = [[99, 1], ...Array(3).fill([1, 99])];
  const done = generate.mock.settledResults.map(({ value: { usage } }) => [usage.promptTokens, usage.completionTokens]);
  expect(done).toEqual([...round, ...round]);
});

test("a language model, as JSON, with the load flags", async () => {
  const args = ["--quantize", "8", "--threads", "1", "--runs", "2", "--max-tokens", "8", "--json"];
  const { code, stdout, stderr } = await cli("bench", folder, ...args);
  expect([code, stderr]).toEqual([0, "Warming up\nRun 1 of 2\nRun 2 of 2\n"]);
  const { weightBytes } = (await open(folder, { quantize: 8 })).info;
  const results = JSON.parse(stdout);
  expect(results).toMatchObject({ threads: 1, weightBytes, promptTokens: 512, maxTokens: 8, batch: 8 });
  expect(results.tokensPerSecond).toEqual({ prefill: rate(2), decode: rate(2), batch: rate(2) });
  expect(results.peakModelBytes).toBeGreaterThanOrEqual(weightBytes);
  expect(results.peakProcessBytes).toBeGreaterThan(20e6);
});

test("an embedder, as a table", async () => {
  const { code, stdout } = await cli("bench", fixture("bert-mean"), "--prompt-tokens", "20", "--batch", "4");
  expect(code).toBe(0);
  expect(stdout).toMatch(/^Each text: +(1\d|20) tokens$.*^4 in one call: +[\d.]+ texts\/s \([\d.]+ to [\d.]+\)$/ms);
});

test("--kernels gives each set a column, and each set runs", async () => {
  const args = ["bench", checkpoint("qwen3-bf16"), "--kernels", "portable,mlx", "--runs", "1", "--prompt-tokens", "9"];
  const { stdout } = await cli(...args, "--max-tokens", "2");
  expect(stdout).toMatch(/^Kernels: +portable +mlx$.*^Decode, 2 tokens: +[\d.]+ tok\/s +[\d.]+ tok\/s$/ms);
  const { kernels, weightBytes, others } = JSON.parse((await cli(...args, "--max-tokens", "2", "--json")).stdout);
  expect([kernels, others]).toMatchObject(["portable", [{ kernels: "mlx" }]]);
  // MLX's operations on a CPU widen the weights to float32.
  expect(others[0].weightBytes).toBeGreaterThan(1.5 * weightBytes);
});

test("a Mac's GPU times both sets of kernels, unless one was chosen", () => {
  const mac = { device: "metal" };
  expect([usualKernels(mac, false), usualKernels(mac, true)]).toEqual([["mlx", "metal"], [""]]);
  vi.stubEnv("MLX_INFERENCE_KERNELS", "metal");
  expect(usualKernels(mac, false)).toEqual(["metal"]);
  vi.unstubAllEnvs();
});

test("kernels that the machine lacks are refused before any are timed", async () => {
  const { code, stderr } = await cli("bench", folder, "--kernels", "portable,other");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^mlx-inference: .*can run only/)]);
});

test.each([
  [[folder, "--kernels", "mlx,"], "names with commas"],
  [[folder, "--runs", "0"], "--runs must be from 1"],
  [[folder, "--prompt-tokens", "1024"], "room for 1023"],
  [[folder, "--prefix-dir", "."], "--prefix-dir"],
  [[fixture("bert-mean"), "--max-tokens", "9"], "no use for --max-tokens"],
  [[fixture("bert-mean"), "--expert-cache", "1GB"], "no use for --expert-cache"],
])("%j is a usage error", async (args, message) => {
  expect(await cli("bench", ...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("Ctrl-C ends it with 130", async () => {
  const child = start("bench", roomy(), "--max-tokens", "100000");
  await vi.waitFor(() => expect(child.output.stderr).toContain("Warming up"), 20_000);
  child.process.kill("SIGINT");
  expect(await child.ended).toMatchObject({ code: 130, stdout: "" });
});
