import { existsSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { download, estimate, type ModelOptions } from "../../lib/index.js";
import { type Files, ID, MockHub, sha256 } from "../hub/mock-hub.js";
import { runScript } from "../model/child.js";
import { checkpoint, open } from "../model/support.js";
import { failure, SMOLLM } from "../support.js";
import { qwen, TOKEN_BYTES } from "./support.js";

const sizesOf = async (...args: Parameters<typeof estimate>) => {
  const { tokensPerSecond: _, ...sizes } = await estimate(...args);
  return sizes;
};

test.each<[string, ModelOptions]>([
  ["llama-f16", {}],
  ["llama-f32", { quantize: 4, contextLength: 100 }],
  ["qwen3-mixed", {}],
])("%s with %j is as loadModel finds it", async (name, options) => {
  const folder = checkpoint(name);
  const { weightBytes, contextLength } = (await open(folder, options)).info;
  const expected = { fits: true, downloadBytes: 0, weightBytes, contextLength, maxContextLength: 1024 };
  expect(await estimate(folder, options)).toMatchObject(expected);
});

test("a model that is too large is an answer, not an error", async () => {
  const found = await estimate(qwen(), { device: "cpu", memoryLimit: 1000 });
  expect(found).toMatchObject({ fits: false, maxContextLength: 0, kvBytesPerToken: TOKEN_BYTES });
  expect(found.peakBytes).toBeGreaterThan(found.weightBytes);
  expect(found.tokensPerSecond).toBeGreaterThan(0);
});

test("what loadModel would refuse is refused", async () => {
  const cut = qwen();
  truncateSync(join(cut, "model.safetensors"), 100_000);
  const typed = (model_type: string) => qwen(undefined, { "config.json": { model_type } });
  for (const [source, options, code, message] of [
    [cut, {}, "INVALID_MODEL", "model.safetensors"],
    [qwen(undefined, { "model.safetensors": "" }), {}, "INVALID_MODEL", "model.safetensors"],
    [qwen(undefined, { "model.safetensors": "<html>Not found</html>" }), {}, "INVALID_MODEL", "model.safetensors"],
    [qwen(undefined, { "config.json": "{" }), {}, "INVALID_MODEL", "config.json"],
    [typed("mamba"), {}, "UNSUPPORTED", "mamba"],
    [typed("whisper"), {}, "UNSUPPORTED", "speech model"],
    [qwen(), { context: 5 }, "INVALID_ARGUMENT", "estimate has no option"],
    ["./missing", {}, "NOT_FOUND", "missing"],
  ] as [string, ModelOptions, string, string][]) {
    await expect(estimate(source, options), message).rejects.toMatchObject(failure(code, message));
  }
});

describe("for a hub id", () => {
  const filesOf = (folder: string): Files =>
    Object.fromEntries(
      readdirSync(folder)
        .filter((name) => name !== "expected.safetensors")
        .map((name) => [name, readFileSync(join(folder, name))]),
    );
  const totalOf = (files: Files) => Object.values(files).reduce((sum, file) => sum + file.length, 0);

  test.each(["llama-f16", "qwen3-bf16"])(
    "only the start of %s's weights is asked for, and nothing is kept",
    async (name) => {
      const folder = checkpoint(name, { "kv_config.json": "[]" });
      const files = filesOf(folder);
      const hub = await MockHub.start({ ...files, "README.md": "Unused" });
      expect(await sizesOf(ID, { token: "hf_mine" })).toEqual({
        ...(await sizesOf(folder)),
        downloadBytes: totalOf(files),
      });
      expect(hub.fetchedFiles()).toEqual(
        Object.keys(files)
          .filter((file) => !file.startsWith("tokenizer"))
          .sort(),
      );
      for (const { file, headers } of hub.requests) {
        expect(headers.authorization).toBe("Bearer hf_mine");
        if (file) expect(Number(/^bytes=0-(\d+)$/.exec(headers.range ?? "")?.[1])).toBeLessThan(65_536);
      }
      expect(existsSync(hub.cacheDir)).toBe(false);
    },
  );

  test("a long header takes a second request, and a server that ignores ranges is hung up on", async () => {
    const files = filesOf(qwen());
    const plain = files["model.safetensors"] as Buffer;
    const end = 8 + plain.readUInt32LE();
    const padded = Buffer.concat([plain.subarray(0, end), Buffer.alloc(80_000, " "), plain.subarray(end)]);
    padded.writeUInt32LE(end - 8 + 80_000);
    const hub = await MockHub.start({ ...files, "model.safetensors": padded });
    hub.onWeights((response) => void response.write(padded.subarray(0, 100_000)) ?? true);
    expect((await estimate(ID)).weightBytes).toBe((await estimate(qwen())).weightBytes);
    expect(hub.weightRanges()).toEqual(["bytes=0-65535", `bytes=0-${end + 80_000 - 1}`]);
  });

  test("what the cache has is not counted, and a whole copy needs no request", async () => {
    const files = filesOf(qwen());
    const hub = await MockHub.start(files);
    const cacheDir = join(hub.home, "mine");
    await expect(estimate(ID, { cacheDir, offline: true })).rejects.toMatchObject(failure("NOT_FOUND", "offline"));
    expect(hub.requests).toEqual([]);

    const [blobs, weights] = [join(cacheDir, "models--acme--tiny/blobs"), files["model.safetensors"] as Buffer];
    mkdirSync(blobs, { recursive: true });
    writeFileSync(join(blobs, `${sha256(weights)}.node.incomplete`), weights.subarray(0, 5000));
    const before = await sizesOf(ID, { cacheDir });
    expect(before.downloadBytes).toBe(totalOf(files) - 5000);
    await download(ID, { cacheDir });
    hub.requests = [];
    expect(await sizesOf(ID, { cacheDir })).toEqual({ ...before, downloadBytes: 0 });
    expect(hub.requests).toEqual([]);
  });

  test("a refusal is explained, and an abort ends the wait", async () => {
    const hub = await MockHub.start(filesOf(qwen()));
    hub.onWeights((response) => response.writeHead(403).end());
    await expect(estimate(ID)).rejects.toMatchObject(failure("ACCESS_DENIED", ID));
    const controller = new AbortController();
    hub.onWeights(() => void controller.abort() ?? true);
    await expect(estimate(ID, { signal: controller.signal })).rejects.toMatchObject({ name: "AbortError" });
  });
});

test.runIf(process.platform === "linux")("peakBytes is within 10% of how much the process grows", async () => {
  const options = { device: "cpu", quantize: 8, contextLength: 512 } as const;
  const folder = await download(SMOLLM);
  const body = `
    const before = process.memoryUsage.rss();
    const model = await loadModel(folder, options);
    await model.generate(Uint32Array.from({ length: 508 }, (_, i) => 100 + i), { ignoreEos: true });
    const peak = /VmHWM:\\s*(\\d+)/.exec(require("node:fs").readFileSync("/proc/self/status", "utf8"))[1] * 1024;
    console.log(peak - before);`;
  const grown = Number((await runScript(body, { folder, options })).stdout);
  expect(Math.abs((await estimate(folder, options)).peakBytes / grown - 1)).toBeLessThan(0.1);
});
