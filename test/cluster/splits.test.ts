import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { RankInfo } from "../../lib/index.js";
import { MODELS } from "../gguf/support.js";
import { allLogits, CHECKPOINTS, checkpoint, open, relativeError } from "../model/support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "../model/tolerances.js";
import { failure } from "../support.js";
import { embeddingBytes, HIDDEN, type Kind, LAYERS, randomCheckpoint } from "./checkpoints.js";
import { batchOf, expectSameReply, GREEDY, on, openSplit, ranksOf, tokens, worker } from "./support.js";

/** Every pairing of the cases below, and every fixture. It takes some minutes. */
const ALL = !!process.env.MLX_INFERENCE_CLUSTER_ALL;
const SPLITS = ["tensor", "pipeline"] as const;
const KINDS: Kind[] = ["dense", "mixture", "hybrid"];
/** The length of a plan and its first words. */
const FRAME_BYTES = 512;

// Each kind meets each split at both sizes, and with both sets of kernels.
const CASES = KINDS.flatMap((kind, i) =>
  SPLITS.flatMap((split) =>
    [2, 4].flatMap((ranks) =>
      (ALL ? ["", "mlx"] : [(i + ranks / 2) % 2 ? "" : "mlx"]).map((kernels) => [kind, split, ranks, kernels] as const),
    ),
  ),
);

test.each(CASES)("a %s model, split by %s over %i ranks, with the kernels %j", async (kind, split, ranks, kernels) => {
  const source = randomCheckpoint(kind);
  const options = { kernels, threads: 1, draft: false } as const;
  const [whole, model] = [await open(source, options), await openSplit(source, ranks, split, options)];

  // The logits' deviation is 1. A sum in another order can round a key the other way; a pipeline changes no sum.
  const slack = split === "pipeline" && !kernels ? 0 : FLOAT16_CACHE;
  const expected = await batchOf(whole, 6);
  for (const [i, reply] of (await batchOf(model, 6)).entries()) expectSameReply(reply, expected[i], slack);

  const share = (whole.info.weightBytes - embeddingBytes(kernels)) / ranks;
  const held = (model.info.ranks as RankInfo[]).map((rank, i) => rank.weightBytes - (i ? 0 : embeddingBytes(kernels)));
  expect(held).toHaveLength(ranks);
  for (const bytes of held) expect(Math.abs(bytes / share - 1)).toBeLessThan(0.15);

  // Between two tokens of a lone reply, which a session runs one at a time.
  const session = model.session();
  await session.forward([1]);
  const first = model.stats().cluster;
  await session.forward([2]);
  const second = model.stats().cluster;
  const [exchanges, arrays] = split === "tensor" ? [2 + 2 * LAYERS, 1 + 2 * LAYERS] : [3, 2];
  // The workers may have been let rest in between, which takes a frame.
  const rests = second.exchanges - first.exchanges - exchanges;
  expect([0, 1]).toContain(rests);
  expect(second.steps - first.steps).toBe(1);
  expect(second.exchangedBytes - first.exchangedBytes).toBe((1 + rests) * FRAME_BYTES + arrays * HIDDEN * 4);
});

const GGUF = readdirSync(MODELS).map((name) => `gguf/${name}`);
/** Between them: biases and sinks, latent attention and an indexer, shared keys, convolutions, and tiled heads. */
const FAMILIES = ALL
  ? [...CHECKPOINTS, ...GGUF].flatMap((name) => SPLITS.map((split) => [name, split] as const))
  : ([
      ["gpt_oss", "tensor"],
      ["glm_moe_dsa", "tensor"],
      ["glm_moe_dsa", "pipeline"],
      ["gemma4-moe", "tensor"],
      ["olmo2", "tensor"],
      ["lfm2", "tensor"],
      ["gpt_oss-mxfp4", "tensor"],
      ["mistral-q4", "tensor"],
      ["gguf/qwen35", "tensor"],
    ] as const);

test.for(FAMILIES)("%s, split by %s, has the logits of one process", async ([name, split], { skip }) => {
  const source = name.startsWith("gguf/") ? join(MODELS, name.slice(5)) : checkpoint(name);
  const model = await openSplit(source, 2, split).catch((error) =>
    ALL && /cannot be|cannot cut/.test(error.message) ? skip(error.message) : Promise.reject(error),
  );
  // The last step starts past a page, which a window has let go of by then.
  const ids = tokens(1, Math.min(170, model.info.contextLength));
  const error = relativeError(await allLogits(model, ids, 80), await allLogits(await open(source), ids, 80));
  const quantized = /-q\d|fp[48]|mixed|trellis|blocks|gpt-oss/.test(name);
  expect(error).toBeLessThanOrEqual(split === "pipeline" ? 0 : quantized ? INT8_INPUTS : FLOAT16_CACHE);
});

test.runIf(process.platform === "linux").each(SPLITS)("with a %s split, a rank reads only its share", async (split) => {
  const bytesRead = async (inner: number) => {
    const model = await openSplit(randomCheckpoint("dense", 1, inner), 2, split, { quantize: 8 });
    const counts = ranksOf(process.pid).map((pid) =>
      Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))?.[1]),
    );
    await model.dispose();
    return counts;
  };
  // Node reads its own modules too, so this looks at what wider MLPs add.
  const [narrow, wide] = [await bytesRead(256), await bytesRead(2304)];
  const added = LAYERS * 3 * 2048 * HIDDEN * 4;
  expect(wide.map((bytes, i) => (bytes - narrow[i]) / added)).toEqual([expect.closeTo(0.5, 1), expect.closeTo(0.5, 1)]);
});

test("a pipeline gives layers in proportion to memory, and the tightest rank bounds the caches", async () => {
  const source = randomCheckpoint("dense");
  const options = { contextLength: 256, maxConcurrency: 4 };
  const hosts = [await worker({ options: { threads: 1, memoryLimit: 4.9e6 } })];
  const model = await open(source, { ...on(hosts, "pipeline"), ...options, memoryLimit: 10e6 });
  expect(model.info.ranks).toMatchObject([
    { firstLayer: 0, layers: 3 },
    { host: hosts[0], firstLayer: 3, layers: 1 },
  ]);

  // Together these need more than the worker has, so prefixes are evicted and replies wait.
  const prompts = Array.from({ length: 12 }, (_, seed) => tokens(seed, 200));
  const run = (one: typeof model) =>
    Promise.all(prompts.map((prompt) => one.generate(prompt, { ...GREEDY, maxTokens: 3 })));
  const whole = await open(source, options);
  const expected = await run(whole);
  for (const [i, reply] of (await run(model)).entries()) expectSameReply(reply, expected[i], 0);
  const onWorker = model.stats().prefixCacheBytes / 3;
  expect(onWorker).toBeGreaterThan(0);
  expect(onWorker).toBeLessThan(whole.stats().prefixCacheBytes / 4 / 2);
});

test.each([
  ["dense", 3, "tensor", /over 3 machines: its 4 heads of attention do not divide by 3\. Use 2 or 4 machines/],
  ["llama-q4", 2, "tensor", /down_proj is quantized in groups of 64 inputs.* 96 of its 192\. No other number/],
  ["gemma4", 3, "pipeline", /pipeline of 3 machines: its 5 layers can be cut into 2 runs at most\. Use up to 2/],
] as const)("%s is refused on %i ranks by %s, with the sizes that would do", async (name, ranks, split, message) => {
  const source = name === "dense" ? randomCheckpoint(name) : checkpoint(name);
  await expect(openSplit(source, ranks, split)).rejects.toMatchObject(failure("INVALID_ARGUMENT", message));
});
