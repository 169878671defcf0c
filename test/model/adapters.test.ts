import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { type Adapter, download, type GenerateOptions, listModels, type Model, Tensor } from "../../lib/index.js";
import { piped } from "../cli/support.js";
import { ID, MODEL, MockHub } from "../hub/mock-hub.js";
import { ASK, essence, idsOf, joined, PAGE } from "../serving/support.js";
import { failure, ROOT } from "../support.js";
import { caller, working } from "../tools/support.js";
import { cleanExit } from "./child.js";
import {
  begin,
  checkpoint,
  drain,
  ENDLESS,
  editWeights,
  KERNELS,
  load,
  logSoftmax,
  newFolder,
  open,
  referenceOf,
  relativeError,
  roomy,
  share,
} from "./support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "./tolerances.js";

/** Written by scripts/oracles/adapters.py. */
const FIXTURES = join(ROOT, "test/fixtures/adapters");
const [FIRST, SECOND] = [join(FIXTURES, "peft-llama"), join(FIXTURES, "peft-llama-patterns")];
const [CONFIG, WEIGHTS] = ["adapter_config.json", "adapter_model.safetensors"];
const CPU = { device: "cpu", threads: 1 } as const;
const COLD = { ...CPU, prefixCache: false } as const;

const folder = roomy();
const model = await share(folder, COLD);
const [first, second] = await Promise.all([model.loadAdapter(FIRST), model.loadAdapter(SECOND)]);
const prompt = idsOf(1, 2 * PAGE + 20);

const ask = (on: Model, adapter?: Adapter, ids = prompt) => on.generate(ids, { ...ASK, adapter });
const answer = async (...args: Parameters<typeof ask>) => essence(await ask(...args));
const [plain, withFirst, withSecond] = [await answer(model), await answer(model, first), await answer(model, second)];

/** A copy of an adapter, with these changes to its config. */
function copyOf(source: string, changes: object = {}): string {
  const copy = newFolder();
  cpSync(source, copy, { recursive: true });
  const config = JSON.parse(readFileSync(join(copy, CONFIG), "utf8"));
  writeFileSync(join(copy, CONFIG), JSON.stringify({ ...config, ...changes }));
  return copy;
}

describe.each(KERNELS)("with the kernels %j", (kernels) => {
  test.each(readdirSync(FIXTURES))("%s matches its reference", async (name) => {
    const { tokens, positions, logits, greedy } = await referenceOf(join("../adapters", name));
    const base = readFileSync(join(FIXTURES, name, "base"), "utf8");
    const own = await open(checkpoint(base), { ...COLD, kernels });
    const options = { adapter: await own.loadAdapter(join(FIXTURES, name)), ignoreEos: true };

    const actual: number[][] = [];
    const expected: number[][] = [];
    for (const [i, at] of positions.entries()) {
      const reply = await own.generate(tokens.subarray(0, at + 1), { ...options, maxTokens: 1, logprobs: 100 });
      const top = reply.logprobs?.[0]?.top ?? [];
      const row = logits[i] as Float32Array;
      // Back to logits, for which the tolerances are made.
      const normaliser = (row[0] as number) - (logSoftmax(row)[0] as number);
      actual.push(top.map(({ logprob }) => logprob + normaliser));
      expected.push(top.map(({ token }) => row[token] as number));
    }
    const tolerance = base.endsWith("-q4") && kernels !== "mlx" ? INT8_INPUTS : FLOAT16_CACHE;
    expect(relativeError(actual, expected)).toBeLessThan(tolerance);
    expect([...(await own.generate(tokens, { ...options, maxTokens: greedy.length })).tokens]).toEqual(greedy);
  });
});

test("adapters and none share a batch, and each call gives what it gives alone", async () => {
  expect(new Set([plain, withFirst, withSecond].map((reply) => JSON.stringify(reply))).size).toBe(3);
  const calls = [first, undefined, second, first, undefined, second].map((adapter, i) => ({
    adapter,
    ids: idsOf(i, 5 + 40 * i),
  }));
  const alone = [];
  for (const { adapter, ids } of calls) alone.push(await answer(model, adapter, ids));
  const running = await begin(model.stream("Hi", { ...ENDLESS, adapter: second }));
  expect(await Promise.all(calls.map(({ adapter, ids }) => answer(model, adapter, ids)))).toEqual(alone);
  await running.return?.();
});

describe("the prefix cache", () => {
  async function cachedAnswer(on: Model, adapter?: Adapter) {
    const reply = await ask(on, adapter);
    return [reply.usage.cachedTokens >= 2 * PAGE ? "hit" : reply.usage.cachedTokens, essence(reply)];
  }

  test("serves an adapter only its own prefixes", async () => {
    const own = await open(folder, CPU);
    const [a, b] = [await own.loadAdapter(FIRST), await own.loadAdapter(SECOND)];
    for (const outcome of [0, "hit"]) {
      expect(await cachedAnswer(own, a)).toEqual([outcome, withFirst]);
      expect(await cachedAnswer(own)).toEqual([outcome, plain]);
      expect(await cachedAnswer(own, b)).toEqual([outcome, withSecond]);
    }
  });

  test("shares no prefix between calls that run at once", async () => {
    const own = await open(folder, CPU);
    const adapters = [await own.loadAdapter(FIRST), undefined, await own.loadAdapter(SECOND)];
    expect(await Promise.all(adapters.map((adapter) => answer(own, adapter)))).toEqual([withFirst, plain, withSecond]);
  });

  test("gives an adapter nothing of one that was disposed of", async () => {
    const own = await open(folder, CPU);
    const old = await own.loadAdapter(FIRST);
    await ask(own, old);
    await old.dispose();
    expect(await cachedAnswer(own, await own.loadAdapter(SECOND))).toEqual([0, withSecond]);
  });

  test("on disk never crosses adapters, even at the same path", async () => {
    const [dir, path] = [newFolder(), newFolder()];
    async function life(source?: string) {
      if (source) cpSync(source, path, { recursive: true });
      const own = await load(folder, { ...CPU, prefixCache: { dir } });
      return cachedAnswer(own, source ? await own.loadAdapter(path) : undefined).finally(() => own.dispose());
    }
    expect(await life(FIRST)).toEqual([0, withFirst]);
    expect(await life()).toEqual([0, plain]);
    expect(await life(SECOND)).toEqual([0, withSecond]);
    expect(await life()).toEqual(["hit", plain]);
    expect((await life(FIRST))[1]).toEqual(withFirst);
  });
});

describe("an adapter combines with", () => {
  test("a chat, whose sends may name another", async () => {
    const chat = model.chat({ ...ASK, adapter: first });
    expect(essence(await chat.send("Hi"))).toEqual(essence(await model.generate("Hi", { ...ASK, adapter: first })));
    const history = [...chat.messages, { role: "user", content: "More" } as const];
    const expected = essence(await model.generate(history, { ...ASK, adapter: second }));
    expect(essence(await chat.send("More", { adapter: second }))).toEqual(expected);
  });

  test.each<[string, GenerateOptions]>([
    ["beams", { beams: { width: 3 }, maxTokens: 5, ignoreEos: true }],
    ["a schema", { schema: { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] } }],
  ])("%s, in every token", async (_, options) => {
    const ids = await model.tokenize("Hi");
    const reply = await model.generate("Hi", { maxTokens: 12, ...options, logprobs: 3, adapter: first });
    expect(reply.logprobs?.length).toBeGreaterThan(3);
    for (const [i, { top }] of (reply.logprobs ?? []).entries()) {
      const head = joined(ids, reply.tokens.subarray(0, i));
      const next = await model.generate(head, { maxTokens: 1, logprobs: 3, adapter: first });
      expect(top?.map(({ token }) => token)).toEqual(next.logprobs?.[0]?.top?.map(({ token }) => token));
    }
  });

  test("tools, in the round after their results", async () => {
    // The puppet's norms are zero, which would leave an adapter no input.
    const source = await editWeights(await caller(), (weights) => ({
      ...weights,
      "model.layers.1.post_attention_layernorm.weight": weights["model.norm.weight"] as Tensor,
    }));
    const own = await open(source, COLD);
    // Too weak to change what this model says.
    const adapter = await own.loadAdapter(copyOf(FIRST, { lora_alpha: 4 }));
    const options = { tools: working, logprobs: 2 };
    const reply = await own.generate("Hi", { ...options, adapter });
    expect(reply.messages.at(-2)?.role).toBe("tool");
    const history = [{ role: "user", content: "Hi" } as const, ...reply.messages.slice(0, -1)];
    const last = async (given?: Adapter) =>
      (await own.generate(history, { ...options, adapter: given })).logprobs?.at(-1);
    expect(reply.logprobs?.at(-1)).toEqual(await last(adapter));
    expect(reply.logprobs?.at(-1)).not.toEqual(await last());
  });

  test("a checkpoint, which knows it by its files' contents", async () => {
    const path = join(newFolder(), "progress");
    const options = { ...ASK, checkpoint: path };
    await model.generate(prompt, { ...options, adapter: first, maxTokens: 3 });
    const rescaled = await model.loadAdapter(copyOf(FIRST, { lora_alpha: 1 }));
    for (const adapter of [undefined, second, rescaled]) {
      await expect(model.generate(prompt, { ...options, adapter })).rejects.toMatchObject(
        failure("INVALID_ARGUMENT", "another prompt, options or model"),
      );
    }
    const moved = newFolder();
    cpSync(FIRST, moved, { recursive: true });
    const adapter = await model.loadAdapter(moved);
    expect(essence(await model.generate(prompt, { ...options, adapter }))).toEqual(withFirst);
  });
});

describe("a bad adapter is refused, and mounts nothing:", () => {
  const LAST = "base_model.model.model.layers.1.mlp.up_proj";
  type Weights = Record<string, Tensor>;

  const edited = (edit: (weights: Weights) => Weights) => async () => {
    const copy = copyOf(FIRST);
    await Tensor.save(join(copy, WEIGHTS), edit(await Tensor.load(join(FIRST, WEIGHTS))));
    return copy;
  };
  const renamed = (to: string) =>
    edited((weights) =>
      Object.fromEntries(Object.entries(weights).map(([key, value]) => [key.replace(LAST, to), value])),
    );
  const damaged = (file: string, damage: (path: string) => void) => () => {
    const copy = copyOf(FIRST);
    damage(join(copy, file));
    return copy;
  };

  test.each<[string, () => string | Promise<string>, RegExp]>([
    ["DoRA", () => copyOf(FIRST, { use_dora: true }), /dora/i],
    ["mlx-lm's DoRA", () => copyOf(join(FIXTURES, "mlx-llama-q4"), { fine_tune_type: "dora" }), /dora/i],
    ["whole modules", () => copyOf(FIRST, { modules_to_save: ["lm_head"] }), /modules_to_save/],
    ["trained biases", () => copyOf(FIRST, { bias: "all" }), /bias/],
    ["the output layer", renamed("base_model.model.lm_head"), /lm_head/],
    ["a layer that the model lacks", renamed(LAST.replace(".1.", ".2.")), /layers\.2/],
    ["half of a pair", edited(({ [`${LAST}.lora_B.weight`]: _, ...rest }) => rest), /layers\.1\.mlp\.up_proj/],
    [
      "a wrong shape",
      edited((weights) => ({ ...weights, [`${LAST}.lora_B.weight`]: weights[`${LAST}.lora_A.weight`] as Tensor })),
      /layers\.1\.mlp\.up_proj/,
    ],
    ["another family's", () => join(FIXTURES, "peft-phi3"), /_proj/],
    ["no config", damaged(CONFIG, rmSync), /adapter_config\.json/],
    ["a damaged config", damaged(CONFIG, (path) => truncateSync(path, 20)), /adapter_config\.json/],
    ["no weights", damaged(WEIGHTS, rmSync), /safetensors/],
    ["weights cut short", damaged(WEIGHTS, (path) => truncateSync(path, 10_000)), /adapter_model\.safetensors/],
  ])("%s", async (_, make, message) => {
    const source = await make();
    const before = model.stats().memoryBytes;
    await expect(model.loadAdapter(source)).rejects.toMatchObject({
      ...failure("", message),
      code: expect.stringMatching(/^(UNSUPPORTED|INVALID_MODEL|NOT_FOUND)$/),
    });
    expect(model.stats().memoryBytes).toBeLessThanOrEqual(before);
    expect([await answer(model), await answer(model, first)]).toEqual([plain, withFirst]);
  });
});

test("refuses what is not an adapter of this model", async () => {
  for (const adapter of [FIRST, { source: FIRST }, null]) {
    await expect(ask(model, adapter as never)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "loadAdapter"));
  }
  const other = await open(folder, COLD);
  await expect(ask(other, first)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "another model"));
  await expect(model.loadAdapter(FIRST, { scale: 2 } as never)).rejects.toMatchObject(
    failure("INVALID_ARGUMENT", "scale"),
  );
  await expect(model.loadAdapter(`${ID}/lora.gguf`)).rejects.toMatchObject(failure("UNSUPPORTED", "GGUF"));
});

describe("disposing", () => {
  test("of an adapter ends its streams, and no others", async () => {
    const adapter = await model.loadAdapter(FIRST);
    const chat = model.chat({ adapter });
    const doomed = await begin(chat.stream("Hi", ENDLESS));
    const spared = await begin(model.stream("Hi", { ...ENDLESS, adapter: second }));
    await Promise.all([adapter.dispose(), adapter.dispose()]);
    const disposed = failure("DISPOSED", "adapter");
    await expect(drain(doomed)).rejects.toMatchObject(disposed);
    await expect(ask(model, adapter)).rejects.toMatchObject(disposed);
    await expect.poll(() => model.stats()).toMatchObject({ activeRequests: 1, queuedRequests: 0 });
    await spared.return?.();
    expect((await chat.send("Hi", { ...ASK, adapter: first })).tokens).toHaveLength(ASK.maxTokens);
    expect(await answer(model, first)).toEqual(withFirst);
  });

  test("frees its memory, as does a load that is stopped", async () => {
    const own = await open(folder, COLD);
    const before = own.stats().memoryBytes;
    const adapter = await own.loadAdapter(FIRST);
    expect(own.stats().memoryBytes).toBeGreaterThan(before);
    await adapter.dispose();
    expect(own.stats().memoryBytes).toBe(before);

    const stop = new AbortController();
    const loading = own.loadAdapter(FIRST, { signal: stop.signal, onProgress: () => stop.abort("enough") });
    await expect(loading).rejects.toBe("enough");
    await expect.poll(() => own.stats().memoryBytes).toBe(before);
  });

  test("of the model disposes of its adapters", async () => {
    const own = await open(folder, COLD);
    const adapter = await own.loadAdapter(FIRST);
    const running = await begin(own.stream("Hi", { ...ENDLESS, adapter }));
    const disposed = failure("DISPOSED", "model");
    const loading = expect(own.loadAdapter(SECOND)).rejects.toMatchObject(disposed);
    await own.dispose();
    await loading;
    await expect(drain(running)).rejects.toMatchObject(disposed);
    await expect(ask(own, adapter)).rejects.toMatchObject(disposed);
    await adapter.dispose();
  });
});

describe("on the hub", () => {
  const files = Object.fromEntries([CONFIG, WEIGHTS].map((name) => [name, readFileSync(join(FIRST, name))]));
  const fetched = (hub: MockHub) => [...new Set(hub.requests.flatMap(({ file }) => file ?? []))].sort();

  test("only the adapter's two files are downloaded, once", async () => {
    const hub = await MockHub.start({ ...MODEL, ...files, "optimizer.pt": "x" });
    await expect(model.loadAdapter(ID, { offline: true })).rejects.toMatchObject(failure("NOT_FOUND", "offline"));
    const adapter = await model.loadAdapter(ID);
    expect([adapter.source, fetched(hub), await answer(model, adapter)]).toEqual([ID, [CONFIG, WEIGHTS], withFirst]);
    hub.requests = [];
    await model.loadAdapter(ID);
    expect(hub.requests).toEqual([]);
  });

  test("download and listModels take an adapter", async () => {
    await MockHub.start({ ...files, "tokenizer.json": "{}" });
    expect(readdirSync(await download(ID)).sort()).toEqual([CONFIG, WEIGHTS]);
    expect(await listModels()).toMatchObject([{ source: ID, complete: true }]);
    expect(await answer(model, await model.loadAdapter(ID, { offline: true }))).toEqual(withFirst);
  });

  test("a repository without one is refused before any download", async () => {
    const hub = await MockHub.start();
    await expect(model.loadAdapter(ID)).rejects.toMatchObject(failure("INVALID_MODEL", CONFIG));
    expect(fetched(hub)).toEqual([]);
  });
});

test("the command line's --adapter means what the option does", async () => {
  const { text } = await model.generate("Hi", { maxTokens: 12, adapter: first });
  expect(text).not.toBe((await model.generate("Hi", { maxTokens: 12 })).text);
  for (const command of ["run", "chat"]) {
    const outcome = await piped("Hi", command, folder, "--adapter", FIRST, "--max-tokens", "12", "--device", "cpu");
    expect(outcome).toEqual(cleanExit(text.endsWith("\n") ? text : `${text}\n`));
  }
});
