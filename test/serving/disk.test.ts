import { readdirSync, readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import type { ModelOptions, PrefixCacheOptions, Tensor } from "../../lib/index.js";
import { cleanExit, runScript, script, startProcess } from "../model/child.js";
import { editWeights, load, newFolder, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { ASK, ask, bytesIn, essence, flipBit, idsOf, joined, PAGE, pagesIn, qwen, TOKEN_BYTES } from "./support.js";

const folder = qwen();
const cold = await share(folder, { device: "cpu", prefixCache: false });
const prompt = idsOf(1, 3 * PAGE + 20);
const expected = essence(await ask(cold, prompt));

/** One life of a model. */
async function runOnce(prefixCache: PrefixCacheOptions, { source = folder, ids = prompt, ...options } = {}) {
  const model = await load(source, { device: "cpu", prefixCache, ...options });
  const reply = await ask(model, ids).finally(() => model.dispose());
  return { cached: reply.usage.cachedTokens, reply: essence(reply) };
}

const askInChild = `
  const model = await loadModel(folder, { device: "cpu", threads: 1, prefixCache });
  const texts = [];
  for (const ids of prompts) texts.push((await model.generate(Uint32Array.from(ids), ASK)).logprobs);
  await model.dispose();
  console.log(JSON.stringify(texts));`;

test("whole pages outlive the process, in files that only their owner can read", async () => {
  const dir = join(newFolder(), "made/on/demand");
  const printed = await runScript(askInChild, { folder, prefixCache: { dir }, prompts: [[...prompt]], ASK });
  expect(printed).toEqual(cleanExit(`${JSON.stringify([expected.logprobs])}\n`));
  expect(pagesIn(dir).map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
  expect(await runOnce({ dir: relative(".", dir) })).toEqual({ cached: 3 * PAGE, reply: expected });
  const ids = joined(prompt.subarray(0, 2 * PAGE + 5), [299]);
  expect(await runOnce({ dir }, { ids })).toEqual({ cached: 2 * PAGE, reply: essence(await ask(cold, ids)) });
});

test.each([
  { kvCache: { encoding: "turbo" } },
  { kvCache: { encoding: "int4", layout: "contiguous" } },
  { kvCache: { encoding: "f32" }, quantize: 8 },
  { source: qwen("qwen3-sliding") },
] as ModelOptions[])("a restart gives the same reply with %j", async (options) => {
  const dir = newFolder();
  const first = await runOnce({ dir }, options);
  expect(await runOnce({ dir }, options)).toEqual({ cached: 3 * PAGE, reply: first.reply });
});

test("with no room in memory, the disk serves the same model", async () => {
  const dir = newFolder();
  const model = await open(folder, { device: "cpu", prefixCache: { dir, maxBytes: 0 } });
  await ask(model, prompt);
  await expect.poll(() => pagesIn(dir).length).toBe(3);
  const reply = await ask(model, prompt);
  expect([reply.usage.cachedTokens, essence(reply)]).toEqual([3 * PAGE, expected]);
});

test("other weights, config, quantization or encoding never hit", async () => {
  const [dir, source] = [newFolder(), qwen()];
  await runOnce({ dir }, { source });
  const otherConfig = qwen(undefined, { "config.json": { rms_norm_eps: 1e-2 } });
  for (const options of [{ quantize: 8 }, { kvCache: { encoding: "int8" } }, { source: otherConfig }]) {
    expect(await runOnce({ dir }, { source, ...options })).toMatchObject({ cached: 0 });
  }

  const weights = join(source, "model.safetensors");
  const name = "model.layers.0.self_attn.v_proj.weight";
  await editWeights(source, (tensors) => tensors);
  await runOnce({ dir }, { source });
  const { size, atime, mtime } = statSync(weights);
  await editWeights(source, (tensors) => ({ ...tensors, [name]: (tensors[name] as Tensor).mul(2) }));
  utimesSync(weights, atime, mtime);
  expect(statSync(weights).size).toBe(size);
  const changed = await runOnce({ dir }, { source });
  expect(changed).toEqual(await runOnce({}, { source }));
  expect(changed.reply).not.toEqual(expected);
});

test.each<[string, (path: string, all: string[]) => void]>([
  ["has a wrong bit in its header", (path) => flipBit(path, 0.0002)],
  ["has a wrong bit in its middle", (path) => flipBit(path, 0.5)],
  ["has a wrong last bit", (path) => flipBit(path, 1)],
  ["is cut short", (path) => truncateSync(path, 1000)],
  ["is empty", (path) => truncateSync(path, 0)],
  ["holds another page", (path, all) => writeFileSync(path, readFileSync(all[1] as string))],
  ["is gone", (path) => rmSync(path)],
])("a file that %s is a miss, and is written again", async (_, damage) => {
  const dir = newFolder();
  await runOnce({ dir });
  damage(pagesIn(dir)[0] as string, pagesIn(dir));
  const { cached, reply } = await runOnce({ dir });
  expect(cached).toBeLessThan(3 * PAGE);
  expect(reply).toEqual(expected);
  expect(await runOnce({ dir })).toEqual({ cached: 3 * PAGE, reply: expected });
});

test("maxDiskBytes caps the folder, keeps what was used last, and spares other files", async () => {
  const dir = newFolder();
  writeFileSync(join(dir, "notes.txt"), "mine");
  const prefixCache = { dir, maxDiskBytes: 7.5 * PAGE * TOKEN_BYTES };
  const cachedOf = async (seed: number) => (await runOnce(prefixCache, { ids: idsOf(seed, 2 * PAGE + 9) })).cached;
  await cachedOf(10);
  for (const seed of [11, 12, 13, 14, 15]) {
    await cachedOf(seed);
    expect(await cachedOf(10)).toBe(2 * PAGE);
    expect(bytesIn(dir)).toBeLessThanOrEqual(prefixCache.maxDiskBytes);
  }
  expect(await cachedOf(11)).toBe(0);
  expect(readFileSync(join(dir, "notes.txt"), "utf8")).toBe("mine");
});

test("two processes share a folder that is too small for them", async () => {
  const prefixCache = { dir: newFolder(), maxBytes: 0, maxDiskBytes: 9 * PAGE * TOKEN_BYTES };
  const prompts = Array.from({ length: 24 }, (_, i) => [...idsOf(20 + (i % 5), 2 * PAGE + 9)]);
  const replies = await Promise.all(prompts.map((ids) => ask(cold, Uint32Array.from(ids))));
  const outcomes = await Promise.all([1, 2].map(() => runScript(askInChild, { folder, prefixCache, prompts, ASK })));
  const output = cleanExit(`${JSON.stringify(replies.map(({ logprobs }) => logprobs))}\n`);
  expect(outcomes).toEqual([output, output]);
  expect(readdirSync(prefixCache.dir).filter((name) => !name.endsWith(".kv"))).toEqual([]);
});

test("a full disk costs nothing but the cache", async () => {
  const dir = newFolder();
  const body = script(askInChild, { folder, prefixCache: { dir }, prompts: [[...prompt], [...prompt]], ASK });
  const child = startProcess("sh", ["-c", 'ulimit -f 8; exec "$0" -e "$1"', process.execPath, body]);
  expect(await child.ended).toEqual(cleanExit(`${JSON.stringify([expected.logprobs, expected.logprobs])}\n`));
  expect(readdirSync(dir)).toEqual([]);
});

test("a folder that cannot be written is IO_FAILED at the load, and a miss after it", async () => {
  const dir = join(newFolder(), "cache");
  const model = await open(folder, { device: "cpu", prefixCache: { dir, maxBytes: 0 } });
  rmSync(dir, { recursive: true });
  writeFileSync(dir, "");
  for (const _ of [1, 2]) expect(essence(await ask(model, prompt))).toEqual(expected);
  await expect(load(folder, { prefixCache: { dir } })).rejects.toMatchObject(failure("IO_FAILED", dir));
});
