import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type ExpertStats, estimate, loadModel, type Model, type ModelOptions } from "../../lib/index.js";
import { cli } from "../cli/support.js";
import { MODELS } from "../gguf/support.js";
import { cleanExit, runScript } from "../model/child.js";
import { allLogits, checkpoint, editWeights, KERNELS, newFolder, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { ask, essence, idsOf, joined, PAGE } from "./support.js";

const CPU = { device: "cpu", threads: 1, prefixCache: false } as const;
const prompt = idsOf(1, 40);
const answer = async (model: Model, ids = prompt) => essence(await ask(model, ids));
const statsOf = (model: Model) => model.stats().experts as ExpertStats;

/** From the refusal of a cache that is too small. */
async function leastCache(source: string, options: ModelOptions = {}): Promise<number> {
  const error = await estimate(source, { ...CPU, ...options, experts: { cacheBytes: 1 } }).catch((error) => error);
  expect(error).toMatchObject(failure("INVALID_ARGUMENT", "experts.cacheBytes is 1"));
  return Number(error.message.match(/at least (\d+) bytes/)[1]);
}

const streamed = async (source: string, options: ModelOptions = {}, dir?: string) =>
  open(source, { ...CPU, ...options, experts: { cacheBytes: await leastCache(source, options), dir } });

/** Two layers of five experts, of which a token picks two. */
const granite = (name = "granitemoe-q4") =>
  checkpoint(name, { "config.json": { max_position_embeddings: 4096, num_experts_per_tok: 2 } });
const folder = granite();
const [LAYERS, EXPERTS, CHOSEN] = [2, 5, 2];
const SLOT = (await leastCache(folder)) / CHOSEN;
const resident = await share(folder, CPU);
const expected = await answer(resident);

const PICK_TWO = { num_experts_per_tok: 2, top_k_experts: 2 };
const FAMILIES = ["granitemoe", "mixtral", "qwen3_moe", "qwen3_5_moe", "gemma4-moe", "deepseek_v3", "glm_moe_dsa"];
test.each([
  ...[...FAMILIES, "gpt_oss"].flatMap((name) => [name, `${name}-q4`]),
  "gpt_oss-mxfp4",
  ...["qwen3moe", "gpt-oss", "gemma4-moe", "qwen35moe"].map((name) => `gguf/${name}`),
])("%s gives the same bits from the smallest cache", async (name) => {
  const source = name.startsWith("gguf/") ? join(MODELS, name.slice(5)) : checkpoint(name, { "config.json": PICK_TWO });
  const model = await streamed(source);
  const whole = await open(source, CPU);
  expect(await allLogits(model, prompt, 13)).toEqual(await allLogits(whole, prompt));
  expect(await answer(model)).toEqual(await answer(whole));
  expect(statsOf(model).bytesRead).toBeGreaterThan(statsOf(model).residentBytes);
});

test("a step reads each expert once, and what stays is not read again", async () => {
  const model = await open(folder, { ...CPU, experts: { cacheBytes: 1e9 } });
  expect(model.info.weightBytes).toBe(resident.info.weightBytes);
  expect(statsOf(model)).toEqual({ hits: 0, misses: 0, residentBytes: 0, bytesRead: 0 });
  await allLogits(model, idsOf(3, 1000));
  const all = LAYERS * EXPERTS;
  expect(statsOf(model)).toMatchObject({ misses: all, residentBytes: all * SLOT, bytesRead: all * SLOT });
  expect(await answer(model)).toEqual(expected);
  expect(statsOf(model).misses).toBe(all);
  expect(resident.stats()).not.toHaveProperty("experts");
});

test("a long prompt is one sweep, even with the smallest cache", async () => {
  const model = await streamed(folder);
  await model.generate(idsOf(2, 1000), { maxTokens: 1 });
  // The last layer's experts see only the last token.
  expect(statsOf(model)).toMatchObject({ hits: 0, misses: EXPERTS + CHOSEN, residentBytes: CHOSEN * SLOT });
});

test("it works in a batch and with the prefix cache", async () => {
  const model = await streamed(folder, { prefixCache: true });
  const prompts = [1, 2, 3, 4].map((seed) => joined(idsOf(9, PAGE), idsOf(seed, 10 * seed)));
  const replies = await Promise.all(prompts.map((ids) => ask(model, ids)));
  expect(replies.map(essence)).toEqual(await Promise.all(prompts.map((ids) => answer(resident, ids))));
  expect((await ask(model, prompts[0] as Uint32Array)).usage.cachedTokens).toBeGreaterThanOrEqual(PAGE);
  expect(statsOf(model).residentBytes).toBe(CHOSEN * SLOT);
});

test("prefixes on disk are not taken for those of other experts", async () => {
  const [source, ids] = [granite("granitemoe"), idsOf(4, 2 * PAGE + 5)];
  const options = { prefixCache: { dir: newFolder() } };
  const cached = async () => {
    const model = await streamed(source, options);
    return (await ask(model, ids).finally(() => model.dispose())).usage.cachedTokens;
  };
  expect([await cached(), await cached()]).toEqual([0, 2 * PAGE]);
  const name = "model.layers.0.block_sparse_moe.output_linear.weight";
  await editWeights(source, (weights) => ({ ...weights, [name]: weights[name].mul(2) }));
  expect(await cached()).toBe(0);
});

test("pinned experts are read once", async () => {
  const pin = Array.from({ length: EXPERTS }, (_, expert) => ({ layer: 0, expert }));
  const model = await open(folder, { ...CPU, experts: { cacheBytes: (EXPERTS + CHOSEN) * SLOT, pin } });
  await model.generate(idsOf(2, 200), { maxTokens: 30, ignoreEos: true });
  const { hits } = statsOf(model);
  await model.generate(idsOf(2, 200), { maxTokens: 1 });
  expect(statsOf(model).hits - hits).toBeGreaterThanOrEqual(EXPERTS);
  expect(await answer(model)).toEqual(expected);
});

test.each([
  [folder, { cacheBytes: CHOSEN * SLOT - 1 }, `at least ${CHOSEN * SLOT} bytes`],
  [folder, { cacheBytes: CHOSEN * SLOT, pin: [{ layer: 1, expert: 0 }] }, "1 are pinned"],
  [folder, { cacheBytes: 1e9, pin: [{ layer: LAYERS, expert: 0 }] }, "which this model lacks"],
  [folder, { cacheBytes: 1e9, pin: [{ layer: 0, expert: EXPERTS }] }, "which this model lacks"],
  [folder, { cacheBytes: 1e9, dir: newFolder() }, "quantize is not set"],
  [folder, {}, "cacheBytes"],
  [checkpoint("llama-f32"), { cacheBytes: 1e9 }, "not a mixture"],
])("refusal %#", async (source, experts, message) => {
  const loading = loadModel(source, { ...CPU, experts } as ModelOptions);
  await expect(loading).rejects.toMatchObject(failure("INVALID_ARGUMENT", message));
});

test("estimate counts the cache, and a model that does not fit is told the option", async () => {
  const source = granite("granitemoe");
  // Only its headers are read, so the experts can be made large.
  const wide = { intermediate_size: 1 << 12, num_local_experts: 128, num_experts_per_tok: 1 };
  writeFileSync(join(source, "config.json"), JSON.stringify({ ...configIn(source), ...wide }));
  widenExperts(source, wide.num_local_experts, wide.intermediate_size);
  const options = { ...CPU, contextLength: 256, memoryLimit: 300e6 };
  const whole = await estimate(source, options);
  expect(whole.fits).toBe(false);

  const error = await loadModel(source, options).catch((error) => error);
  expect(error).toMatchObject(failure("OUT_OF_MEMORY", "experts: { cacheBytes: "));
  const experts = { cacheBytes: Number(error.message.match(/cacheBytes: (\d+)/)[1]) };
  const { fits, weightBytes, tokensPerSecond } = await estimate(source, { ...options, experts });
  expect({ fits, tokensPerSecond }).toEqual({ fits: true, tokensPerSecond: undefined });
  expect((await open(source, { ...options, experts })).info.weightBytes).toBe(weightBytes);
  expect(weightBytes).toBeLessThan(experts.cacheBytes + 1e6);
});

const configIn = (source: string) => JSON.parse(readFileSync(join(source, "config.json"), "utf8"));

/** Moves the routers and the experts to a hole at the end of the file. */
function widenExperts(source: string, count: number, inner: number): void {
  const path = join(source, "model.safetensors");
  const file = readFileSync(path);
  const start = 8 + file.readUInt32LE();
  const header = JSON.parse(file.toString("utf8", 8, start));
  const shapes = { input_linear: [count, 2 * inner, 64], output_linear: [count, 64, inner], router: [count, 64] };
  let end = file.length - start;
  for (const name of Object.keys(header)) {
    const shape = Object.entries(shapes).find(([part]) => name.includes(part))?.[1];
    if (!shape) continue;
    const bytes = shape.reduce((a, b) => a * b, 2);
    header[name] = { dtype: "F16", shape, data_offsets: [end, end + bytes] };
    end += bytes;
  }
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeUInt32LE(text.length);
  writeFileSync(path, Buffer.concat([length, text, file.subarray(start)]));
  truncateSync(path, 8 + text.length + end);
}

describe.each(KERNELS)("with the kernels %j", (kernels) => {
  const start = async () => {
    const source = granite();
    const model = await open(source, { ...CPU, kernels, experts: { cacheBytes: 3 * SLOT } });
    return { model, path: join(source, "model.safetensors"), before: await answer(model) };
  };

  test("a file that shrinks fails its calls, and one that is put back is still refused", async () => {
    const { model, path } = await start();
    const bytes = readFileSync(path);
    truncateSync(path, 100);
    const calls = await Promise.allSettled([answer(model), answer(model, idsOf(2, 9))]);
    for (const call of calls) expect(call).toMatchObject({ reason: failure("IO_FAILED", "has shrunk") });
    writeFileSync(path, bytes);
    await expect(answer(model)).rejects.toMatchObject(failure("IO_FAILED", "Load the model again"));
  });

  test("the model goes on once its file is as it was", async () => {
    const source = granite();
    const path = join(source, "model.safetensors");
    utimesSync(path, 1000, 1000);
    const model = await open(source, { ...CPU, kernels, experts: { cacheBytes: 3 * SLOT } });
    const before = await answer(model);
    utimesSync(path, 2000, 2000);
    for (let i = 0; i < 3; i++) await expect(answer(model)).rejects.toMatchObject(failure("IO_FAILED", path));
    utimesSync(path, 1000, 1000);
    expect(await answer(model)).toEqual(before);
  });

  test("a file that is replaced or removed is still read", async () => {
    const { model, path, before } = await start();
    copyFileSync(join(granite("granitemoe"), "model.safetensors"), `${path}.new`);
    renameSync(`${path}.new`, path);
    expect(await answer(model)).toEqual(before);
    rmSync(path);
    expect(await answer(model)).toEqual(before);
  });
});

describe("with quantize", () => {
  const quantize = { bits: 4, groupSize: 32 };

  test.each([
    ["granitemoe", quantize],
    ["gpt_oss", quantize],
    ["mixtral", { bits: 4, mode: "mxfp4" }],
  ] as const)("%s in %j is as if it were resident", async (name, quantize) => {
    const source = checkpoint(name);
    const model = await streamed(source, { quantize }, newFolder());
    expect(await answer(model)).toEqual(await answer(await open(source, { ...CPU, quantize })));
  });

  test("the experts are written once, and again only if they change or the file is damaged", async () => {
    const [source, dir] = [granite("granitemoe"), join(newFolder(), "made/on/demand")];
    const run = async () => {
      const reply = await answer(await streamed(source, { quantize }, dir));
      expect(readdirSync(dir)).toHaveLength(1);
      const path = join(dir, readdirSync(dir)[0] as string);
      return { reply, path, inode: statSync(path).ino };
    };
    const first = await run();
    expect(await run()).toEqual(first);

    truncateSync(first.path, 3000);
    writeFileSync(`${first.path}.1.partial`, "");
    utimesSync(`${first.path}.1.partial`, 0, 0);
    expect((await run()).reply).toEqual(first.reply);

    const name = "model.layers.0.block_sparse_moe.output_linear.weight";
    await editWeights(source, (weights) => ({ ...weights, [name]: weights[name].mul(2) }));
    expect((await run()).reply).toEqual(await answer(await open(source, { ...CPU, quantize })));
  });

  test("a folder that cannot be written is named, and a cancelled load leaves nothing", async () => {
    const [source, dir] = [granite("granitemoe"), newFolder()];
    const blocked = join(source, "config.json/below");
    await expect(streamed(source, { quantize }, blocked)).rejects.toMatchObject(failure("IO_FAILED", blocked));
    await expect(streamed(source, { quantize, signal: AbortSignal.abort() }, dir)).rejects.toThrow();
    expect(readdirSync(dir)).toEqual([]);
  });
});

test("a process ends by itself with the readers waiting, and the command line takes the option", async () => {
  const body = `await (await loadModel(folder, options)).generate("Hi", { maxTokens: 3 });`;
  expect(await runScript(body, { folder, options: { ...CPU, experts: { cacheBytes: 2 * SLOT } } })).toEqual(
    cleanExit(),
  );
  const args = ["run", folder, "Hi", "--max-tokens", "8", "--temperature", "0", "--threads", "1"];
  expect(await cli(...args, "--expert-cache", `${2 * SLOT}`)).toEqual({ ...(await cli(...args)), code: 0 });
});
