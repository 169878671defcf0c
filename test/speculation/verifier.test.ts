import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { DraftOptions, GenerateOptions, ModelOptions } from "../../lib/index.js";
import { checkpoint, collect, newFolder, open, referenceOf } from "../model/support.js";
import { ROOT } from "../support.js";
import { DRAFTERS, idsOf, nearCopy, outcome, pairOf, totals } from "./support.js";

type Options = ModelOptions & { kernels?: string };
const LONG = { maxTokens: 150, ignoreEos: true, logprobs: 2 } as const;
/** Keeps a reply to a few tokens, so that lookups are often right and often wrong. */
const FEW = { logitBias: { 40: 30, 41: 30, 42: 30 } };

const CALLS: [Uint32Array | string, GenerateOptions][] = [
  [idsOf(5), LONG],
  [idsOf(120, 11), { ...LONG, ...FEW }],
  [idsOf(9), { ...LONG, temperature: 0.4, topK: 5, seed: 1 }],
  [idsOf(9), { ...LONG, ...FEW, temperature: 1, seed: 2, frequencyPenalty: 0.05 }],
  ["List", { maxTokens: 90, logprobs: 0, regex: "(the (cat|cow|dog) and ){6}done" }],
  [idsOf(30), { maxTokens: 2, ignoreEos: true }],
];

/** Runs the calls one by one and then together, and holds them to what the model says without drafts. */
async function compare(folder: string, options: Options, calls = CALLS) {
  const plain = await open(folder, { threads: 1, ...options, draft: false });
  const drafting = await open(folder, { threads: 1, ...options });
  const expected = await Promise.all(calls.map((call) => plain.generate(...call)));
  const alone = [];
  for (const call of calls) alone.push(await drafting.generate(...call));
  const together = await Promise.all(calls.map((call) => drafting.generate(...call)));
  for (const replies of [alone, together]) expect(replies.map(outcome)).toEqual(expected.map(outcome));
  expect(expected[0]?.usage).not.toHaveProperty("draftedTokens");
  // What the gate lets through depends on timing.
  if ((options.draft as DraftOptions).depth) expect(totals(together).drafted).toBeGreaterThan(0);
  return totals(alone);
}

async function expectMixed(...args: Parameters<typeof compare>) {
  const { drafted, accepted } = await compare(...args);
  expect(accepted).toBeGreaterThan(20);
  expect(drafted - accepted).toBeGreaterThan(20);
}

describe("a draft changes no token and no log-probability", () => {
  const FAMILIES = ["llama-f32", "mistral", "gemma4", "qwen3_5", "qwen3_moe", "glm_moe_dsa"];

  test.each(FAMILIES)("from a lookup, in %s", (name) =>
    expectMixed(checkpoint(name), { draft: { kind: "ngram", depth: 5 } }),
  );

  test.each(FAMILIES)("from a second model, in %s", (name) =>
    expectMixed(checkpoint(name), { draft: { source: nearCopy(name), depth: 4 } }),
  );

  test.each(DRAFTERS.filter((name) => !name.endsWith("-split")))("from %s", async (name) => {
    const { folder, draft } = pairOf(name);
    expect((await compare(folder, { draft: { ...draft, depth: 3 } }, CALLS.slice(1))).drafted).toBeGreaterThan(300);
  });

  test.each<Options>([
    { kvCache: { encoding: "int8" } },
    { kvCache: { encoding: "int4", layout: "contiguous" } },
    { kvCache: { encoding: "turbo" } },
    { prefixCache: false, quantize: 4 },
  ])("with %j", (options) =>
    expectMixed(checkpoint("qwen3-bf16"), {
      ...options,
      draft: { source: nearCopy("qwen3-bf16"), depth: 6, tree: true },
    }),
  );

  test("with streamed experts", async () => {
    const experts = { cacheBytes: 30_000 };
    await expectMixed(checkpoint("qwen3_moe"), { experts, draft: { kind: "ngram", depth: 3 } });
    const { folder, draft } = pairOf("qwen3_5_moe-mtp");
    await compare(folder, { experts, draft: { ...draft, depth: 2 } }, CALLS.slice(3));
  });

  test("when the gate chooses", async () => {
    expect((await compare(checkpoint("llama-f32"), { draft: "ngram" })).accepted).toBeGreaterThan(0);
    await compare(checkpoint("qwen3_5"), { draft: { source: nearCopy("qwen3_5") } });
  });

  // Stock MLX rounds by the size of a step, so only the tokens are compared.
  test.each(["llama-f32", "mistral", "qwen3_5"])("on the path of GPUs, in %s", async (name) => {
    const calls = CALLS.map(([prompt, options]) => [prompt, { ...options, maxTokens: 60, logprobs: undefined }]);
    const options = { kernels: "mlx", kvCache: { encoding: "f32" } } as const;
    const second = { source: nearCopy(name), depth: 3, tree: name !== "qwen3_5" };
    for (const draft of ["ngram", second] as const)
      await compare(checkpoint(name), { ...options, draft }, calls as typeof CALLS);
  });
});

test("a model that drafts for itself is never wrong, past its window and with a recurrent state", async () => {
  for (const name of ["mistral", "qwen3_5"]) {
    const { tokens, greedy } = await referenceOf(name);
    const model = await open(checkpoint(name), { threads: 1, draft: { source: checkpoint(name), depth: 4 } });
    const reply = await model.generate(tokens, { maxTokens: 201, ignoreEos: true });
    expect([...reply.tokens.subarray(0, greedy.length)]).toEqual(greedy);
    expect(reply.usage.acceptedTokens).toBe(reply.usage.draftedTokens);
    expect(reply.usage.acceptedTokens).toBeGreaterThanOrEqual(158);
  }
});

test("a tree gets more right in a step than its chain", async () => {
  const [folder, source] = [checkpoint("llama-f32"), checkpoint("llama-rope-linear")];
  const chain = await compare(folder, { draft: { source, depth: 2 } });
  const tree = await compare(folder, { draft: { source, depth: 2, tree: true } });
  expect(tree.accepted).toBeGreaterThan(chain.accepted * 1.1);
  await expectMixed(folder, { draft: { kind: "ngram", depth: 3, tree: true } });
});

describe.each(["llama-f32", "mistral", "qwen3_5"])("in %s, a reply that ends within a draft", (name) => {
  test("stops at its stop string, and leaves a sound prefix", async () => {
    const plain = await open(checkpoint(name), { threads: 1, draft: false, prefixCache: false });
    const model = await open(checkpoint(name), { threads: 1, draft: { source: nearCopy(name), depth: 8 } });
    let prompt = idsOf(140);
    for (const maxTokens of [7, 13, 22]) {
      const options = { maxTokens, ignoreEos: true, logprobs: 0 };
      const reply = await model.generate(prompt, options);
      expect(outcome(reply)).toEqual(outcome(await plain.generate(prompt, options)));
      expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(maxTokens === 7 ? 0 : 139);
      prompt = Uint32Array.from([...prompt, ...reply.tokens, 5]);
    }
    const options = { regex: "[a-d]{60}", stop: ["ab", "ba", "cd", "dc", "aa"] };
    const { reply } = await collect(model.stream("Go", options));
    expect(outcome(reply)).toEqual(outcome(await plain.generate("Go", options)));
  });
});

test("adapters, beams, sessions and prefixes on disk work beside a head", async () => {
  const { folder, draft } = pairOf("qwen3_5-mtp");
  const prefixCache = { dir: newFolder() };
  const plain = await open(folder, { threads: 1, draft: false });
  for (const cached of [0, 256]) {
    const model = await open(folder, { threads: 1, prefixCache, draft: { ...draft, depth: 2 } });
    const [own, theirs] = await Promise.all(
      [model, plain].map(async (each) => {
        const adapter = await each.loadAdapter(join(ROOT, "test/fixtures/adapters/peft-qwen3_5"));
        const first = await each.generate(idsOf(300), { ...LONG, maxTokens: 20 });
        const adapted = await each.generate(idsOf(20), { ...LONG, maxTokens: 20, adapter });
        const beams = await each.generate(idsOf(20), { maxTokens: 8, beams: { width: 3 } });
        const logits = await (await each.session().forward(idsOf(9))).data();
        return { first, results: [...[first, adapted, beams].map(outcome), logits] };
      }),
    );
    expect(own?.results).toEqual(theirs?.results);
    expect(own?.first.usage.cachedTokens).toBe(cached);
    await model.dispose();
  }
});
