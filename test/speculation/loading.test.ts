import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { RepoCache } from "../../lib/hub/cache.js";
import { convert, download, estimate, loadModel, type ModelOptions } from "../../lib/index.js";
import { ID, MockHub } from "../hub/mock-hub.js";
import { checkpoint, newFolder, open } from "../model/support.js";
import { ROOT } from "../support.js";
import { copyOf, idsOf, nearCopy, outcome, pairOf } from "./support.js";

const changed = (name: string, config: object) => ({ source: copyOf(`drafters/${name}`, { "config.json": config }) });

function withOtherTokenizer(): string {
  const tokenizer = JSON.parse(readFileSync(join(checkpoint("qwen2"), "tokenizer.json"), "utf8"));
  const { vocab } = tokenizer.model;
  [vocab.x, vocab.y] = [vocab.y, vocab.x];
  return checkpoint("qwen2", { "tokenizer.json": tokenizer });
}

test.each<[string, () => unknown, string, string]>([
  ["llama-f32", () => true, "INVALID_ARGUMENT", '"ngram", "mtp", { source } or false'],
  ["llama-f32", () => ({}), "INVALID_ARGUMENT", "either source or kind"],
  ["llama-f32", () => ({ kind: "ngram", source: "a/b" }), "INVALID_ARGUMENT", "not both"],
  ["llama-f32", () => ({ kind: "ngram", depth: 17 }), "INVALID_ARGUMENT", "depth"],
  ["llama-f32", () => ({ source: "/no/such/drafter" }), "NOT_FOUND", "/no/such/drafter"],
  ["llama-f32", () => ({ source: withOtherTokenizer() }), "INVALID_MODEL", 'is "y", and the model\'s is "x"'],
  ["llama-f32", () => ({ source: copyOf("diffusion") }), "UNSUPPORTED", "diffusion"],
  ["llama-f32", () => "mtp", "UNSUPPORTED", "qwen3_5 or glm_moe_dsa"],
  ["qwen3_5", () => "mtp", "INVALID_MODEL", "converters often leave it out"],
  ["qwen3_5", () => ({ kind: "ngram", tree: true }), "UNSUPPORTED", "recurrent layers"],
  ["glm_moe_dsa", () => ({ kind: "ngram", tree: true }), "UNSUPPORTED", "an indexer"],
  ["gemma4", () => ({ ...pairOf("gemma4-assistant").draft, tree: true }), "UNSUPPORTED", "Leave out tree"],
  ["llama-f32", () => pairOf("gemma4-assistant").draft, "INVALID_MODEL", "serves gemma4 models"],
  ["llama-f32", () => pairOf("dflash").draft, "INVALID_MODEL", "hidden_size is 32"],
  ["gemma4", () => pairOf("dflash").draft, "INVALID_MODEL", "num_target_layers is 3"],
  ["qwen3_5", () => ({ ...pairOf("dflash").draft, depth: 6 }), "INVALID_ARGUMENT", "5 tokens at most"],
  ["qwen3_5", () => changed("dspark", { target_layer_ids: [0, 3] }), "INVALID_MODEL", "target_layer_ids"],
  ["qwen3_5", () => changed("dspark", { mask_token_id: 301 }), "INVALID_MODEL", "mask_token_id"],
  ["qwen3_5", () => changed("dspark", { markov_head_type: "rnn" }), "UNSUPPORTED", "markov_head_type"],
  ["qwen3_5", () => changed("dspark", { enable_confidence_head: false }), "INVALID_MODEL", "confidence_head"],
  ["gemma4", () => changed("gemma4-assistant-clusters", { num_centroids: 44 }), "INVALID_MODEL", "44 equal clusters"],
])("%s refuses a bad drafter (%#)", async (name, draft, code, part) => {
  await expect(loadModel(checkpoint(name), { draft: draft() } as ModelOptions)).rejects.toMatchObject({
    name: "InferenceError",
    code,
    message: expect.stringContaining(part),
  });
});

test("another tokenizer is refused before any weights load", async () => {
  const phases = [];
  const options = { draft: { source: withOtherTokenizer() }, onProgress: ({ phase }) => phases.push(phase) };
  await expect(loadModel(checkpoint("llama-f32"), options)).rejects.toMatchObject({ code: "INVALID_MODEL" });
  expect(phases).toEqual([]);
});

const filesOf = (folder, prefix = "") =>
  Object.fromEntries(readdirSync(folder).map((name) => [prefix + name, readFileSync(join(folder, name))]));

test("converting keeps the head in an mtp folder", async () => {
  const { folder, draft } = pairOf("qwen3_5-mtp-split");
  const [source, converted] = [newFolder(), newFolder()];
  cpSync(folder, source, { recursive: true, dereference: true });
  cpSync(draft.source, join(source, "mtp"), { recursive: true });
  await convert(source, converted, { quantize: 8 });
  const model = await open(converted, { draft: { kind: "mtp", depth: 2 } });
  expect((await model.generate(idsOf(9), { maxTokens: 9, ignoreEos: true })).usage.draftedTokens).toBeGreaterThan(0);
});

test("a head in a repository's mtp folder is the checkpoint's own", async () => {
  const { folder, draft } = pairOf("qwen3_5-mtp-split");
  const hub = await MockHub.start({ ...filesOf(folder), ...filesOf(draft.source, "mtp/") });
  const [apart, options] = [
    await open(folder, { draft: { ...draft, depth: 2 } }),
    { draft: { kind: "mtp", depth: 2 } },
  ];
  const remote = await estimate(ID, options);
  expect(remote.weightBytes).toBe(apart.info.weightBytes);
  expect(await estimate(ID)).toMatchObject({
    weightBytes: (await estimate(folder)).weightBytes,
    downloadBytes: remote.downloadBytes,
  });

  const own = await open(ID, options);
  expect(hub.fetchedFiles()).not.toContain("mtp/expected.safetensors");
  const ask = (model) => model.generate(idsOf(9), { maxTokens: 9, ignoreEos: true, temperature: 0 });
  const [reply, expected] = [await ask(own), await ask(apart)];
  expect(reply.usage.draftedTokens).toBeGreaterThan(0);
  expect([reply.tokens, reply.usage]).toEqual([expected.tokens, expected.usage]);
  expect(await estimate(ID, options)).toMatchObject({ weightBytes: remote.weightBytes, downloadBytes: 0 });
});

test("a head that another program downloaded loads offline, with no tokenizer", async () => {
  const { folder, draft } = pairOf("dflash");
  const hub = await MockHub.start(filesOf(draft.source));
  const snapshot = await download(ID);
  rmSync(new RepoCache(hub.cacheDir, ID).listingPath(basename(snapshot)));
  const model = await open(folder, { draft: { source: ID }, offline: true });
  expect(model.info.weightBytes).toBe((await estimate(folder, { draft })).weightBytes);
});

test.each(["dflash", "qwen3_5-mtp", "second"])("estimate counts the drafter %s", async (name) => {
  const { folder, draft } =
    name === "second" ? { folder: checkpoint("mistral"), draft: { source: checkpoint("qwen2") } } : pairOf(name);
  const [without, withIt] = [await estimate(folder), await estimate(folder, { draft })];
  expect(withIt.weightBytes).toBeGreaterThan(without.weightBytes);
  expect(withIt.weightBytes).toBe((await open(folder, { draft })).info.weightBytes);
  expect(withIt.kvBytesPerToken > without.kvBytesPerToken).toBe(name !== "second");
});

test("quantize applies to a drafter of floats, and leaves a quantized one", async () => {
  const bytes = async (options: ModelOptions) => (await open(checkpoint("qwen3-bf16"), options)).info.weightBytes;
  const own = await bytes({ quantize: 8 });
  expect(await bytes({ quantize: 8, draft: { source: checkpoint("qwen3-bf16") } })).toBe(2 * own);
  const stored = (await open(checkpoint("llama-q4"))).info.weightBytes;
  expect(await bytes({ quantize: 8, draft: { source: checkpoint("llama-q4") } })).toBe(own + stored);
});

test("a converted model keeps its head, and a GGUF file can draft", async () => {
  const destination = join(newFolder(), "out");
  await convert(pairOf("qwen3_5-mtp").folder, destination, { quantize: { bits: 8, groupSize: 32 } });
  const converted = await open(destination, { draft: { kind: "mtp", depth: 2 } });
  expect((await converted.generate(idsOf(9), { maxTokens: 9, ignoreEos: true })).usage.draftedTokens).toBeGreaterThan(
    9,
  );

  const source = join(ROOT, "test/fixtures/gguf/models/gemma3/gemma3.gguf");
  const itself = await open(source, { draft: { source, depth: 4 } });
  const { usage } = await itself.generate(idsOf(9), { maxTokens: 21, ignoreEos: true, temperature: 0 });
  expect([usage.draftedTokens, usage.acceptedTokens]).toEqual([16, 16]);
});

test("a second model's caches give way to replies", async () => {
  const [folder, draft] = [checkpoint("llama-f32"), { source: nearCopy("llama-f32"), depth: 4 }];
  const sizes = { threads: 1, contextLength: 512, draft };
  const roomy = await open(folder, sizes);
  const memoryLimit = roomy.stats().memoryBytes + 900 * (await estimate(folder)).kvBytesPerToken;
  const tight = await open(folder, { ...sizes, memoryLimit });
  const run = (model: typeof roomy) =>
    Promise.all([3, 5, 7].map((step) => model.generate(idsOf(40, step), { maxTokens: 400, ignoreEos: true })));
  const replies = await run(tight);
  expect(replies.map(outcome)).toEqual((await run(roomy)).map(outcome));
  expect(replies.some(({ usage }) => usage.acceptedTokens)).toBe(true);
  expect(tight.stats().memoryBytes).toBeLessThanOrEqual(memoryLimit);
});
