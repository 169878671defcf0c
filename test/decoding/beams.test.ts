import { describe, expect, test } from "vitest";
import type { GenerateOptions } from "../../lib/index.js";
import { checkpoint, collect, ENDLESS, EOS, open, roomy, share } from "../model/support.js";
import { failure } from "../support.js";
import { EXACT, expected, searches } from "./support.js";

const folder = checkpoint("llama-f32");
const model = await share(folder, EXACT);
const run = (options: GenerateOptions, on = model) => on.generate(expected.prompt, { raw: true, ...options });
const beams = { width: 4 };

// The tiny model's one other control token has no text in a reply.
const textOf = (tokens: number[]) => model.detokenize(tokens.filter((token) => token !== 294));

describe.each([
  ["paged", "", searches],
  ["contiguous", "", searches.slice(1, 10)],
  ["contiguous", "mlx", searches.slice(1, 10)],
] as const)("with a %s cache and the kernels '%s'", async (layout, kernels, cases) => {
  const own = await share(folder, { ...EXACT, kernels, kvCache: { encoding: "f32", layout } });

  test.each(cases.map((search) => [JSON.stringify(search.options), search] as const))(
    "%s finds what transformers finds",
    async (_, { options, found }) => {
      const reply = await run(options, own);
      expect([...reply.tokens]).toEqual(found[0]?.tokens);
      expect(reply.finishReason).toBe(found[0]?.ended ? "stop" : "length");
      const all = found.map(async (one) => ({
        text: await textOf(one.tokens),
        score: expect.closeTo(one.score ?? 0, 3),
      }));
      expect(reply.alternatives).toEqual(options.beams && (await Promise.all(all)));
    },
  );
});

test("searches give the same in a batch as alone", async () => {
  const alone = [];
  for (const { options } of searches) alone.push((await run(options)).alternatives);
  const together = await Promise.all(searches.map(({ options }) => run(options)));
  expect(together.map((reply) => reply.alternatives)).toEqual(alone);
  expect(together.every(({ usage }) => usage.cachedTokens > 0)).toBe(true);
});

test("a stream gives the best beam, with logprobs that add up to its score", async () => {
  const options = { raw: true, beams: { width: 5, lengthPenalty: 0 }, maxTokens: 10, logprobs: 2, ...ENDLESS };
  const { texts, reply } = await collect(model.stream(expected.prompt, options));
  expect(texts.map(({ text }) => text).join("")).toBe(reply.text);
  expect(texts.flatMap(({ logprobs }) => logprobs)).toEqual(reply.logprobs);
  expect(reply.logprobs?.map(({ token, top }) => [token, top?.length])).toEqual([...reply.tokens].map((t) => [t, 2]));
  const sum = reply.logprobs?.reduce((total, { logprob }) => total + logprob, 0) as number;
  expect(reply.alternatives?.[0]).toEqual({ text: reply.text, score: expect.closeTo(sum, 3) });
  expect(Object.values(reply.timings).every((value) => value > 0 && value < Infinity)).toBe(true);
});

test("one beam is the greedy reply, under penalties too", async () => {
  const options = { maxTokens: 30, frequencyPenalty: 1, presencePenalty: 0.5, logitBias: { 40: 6 }, ...ENDLESS };
  expect((await run({ ...options, beams: { width: 1 } })).tokens).toEqual((await run(options)).tokens);
});

test("the checkpoint's sampling defaults do not apply", async () => {
  const config = { do_sample: true, temperature: 5, top_k: 2, repetition_penalty: 0.5 };
  const sampling = await open(checkpoint("llama-f32", { "generation_config.json": config }), EXACT);
  const options = { beams, maxTokens: 12 };
  expect((await run(options, sampling)).alternatives).toEqual((await run(options)).alternatives);
});

test("a stop string ends a beam, and is in no alternative", async () => {
  const reply = await run({
    beams,
    regex: "[a-c]+",
    stop: ["ab", "ca"],
    maxTokens: 30,
    logitBias: { [EOS]: -Infinity },
  });
  expect(reply.finishReason).toBe("stop");
  expect(reply.tokens.length).toBeLessThan(30);
  for (const { text } of reply.alternatives ?? []) expect(text).not.toMatch(/ab|ca/);
});

test("beams rank choices as score does, and fill a schema", async () => {
  const choices = ["1", "7", "4"];
  const scores = await model.score(expected.prompt, choices, { raw: true });
  const ranking = choices.map((text, i) => ({ text, score: scores[i]?.logprob as number }));
  const { alternatives, finishReason } = await run({ beams, choices, ...ENDLESS });
  expect(finishReason).toBe("stop");
  expect(alternatives).toEqual(
    ranking.sort((a, b) => b.score - a.score).map(({ text, score }) => ({ text, score: expect.closeTo(score, 4) })),
  );
  const schema = { type: "object", properties: { n: { enum: [1, 2] } }, required: ["n"], additionalProperties: false };
  expect([{ n: 1 }, { n: 2 }]).toContainEqual((await run({ beams, schema, maxTokens: 60 })).object);
});

describe.each([{ temperature: 1, seed: 4 }, { beams }])("with %j", (mode) => {
  // The vocabulary has tokens for "he", "in", " the" and more, so each ban has several spellings.
  const options = { ...mode, regex: "[ tehin]{150}", maxTokens: 150 };

  test("banned strings never appear, however they are split", async () => {
    const { text } = await run(options);
    const banned = [...new Set([text.slice(3, 6), text.slice(20, 22), "he", "in", " t"])];
    const reply = await run({ ...options, banned });
    expect(reply.text).toMatch(/^[ tehin]{150}$/);
    expect(banned.filter((ban) => reply.text.includes(ban))).toEqual([]);
  });

  test("nor do characters that take several tokens", async () => {
    const { text } = await run({ ...mode, regex: "[éè森棒—–]{40}", maxTokens: 120, banned: ["é", "森", "—"] });
    expect(text).toMatch(/^[è棒–]{40}$/);
  });

  test("a ban that leaves no way on is INVALID_OUTPUT", () =>
    expect(run({ ...mode, choices: ["yes"], banned: ["es"] })).rejects.toMatchObject(
      failure("INVALID_OUTPUT", "banned"),
    ));
});

test("with only a ban, a reply may still end, and is otherwise as it was", async () => {
  const options = { maxTokens: 40, banned: ["never written"] };
  expect(await run({ ...options, logitBias: { [EOS]: 50 } })).toMatchObject({ text: "", finishReason: "stop" });
  const letters = { logitBias: Object.fromEntries(Array.from({ length: 26 }, (_, i) => [64 + i, 20])), maxTokens: 40 };
  expect((await run({ ...options, ...letters })).tokens).toEqual((await run(letters)).tokens);
});

test("a search can be aborted, and ends with its model", async () => {
  const own = await open(roomy());
  const before = (await run({ beams, maxTokens: 5 }, own)).alternatives;
  const aborted = run({ beams, ...ENDLESS, signal: AbortSignal.timeout(100) }, own);
  await expect(aborted).rejects.toMatchObject({ name: "TimeoutError" });
  expect((await run({ beams, maxTokens: 5 }, own)).alternatives).toEqual(before);
  const ended = expect(run({ beams, ...ENDLESS }, own)).rejects.toMatchObject(failure("DISPOSED", "disposed"));
  await expect.poll(() => own.stats().activeRequests).toBe(1);
  await Promise.all([own.dispose(), ended]);
});
