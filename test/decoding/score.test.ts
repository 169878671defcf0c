import { expect, test } from "vitest";
import { checkpoint, KERNELS, open, roomy, share } from "../model/support.js";
import { failure } from "../support.js";
import { EXACT, expected } from "./support.js";

const folder = checkpoint("llama-f32");
const model = await share(folder, EXACT);
const { prompt, continuations, text } = expected;
const near = (scores: { logprob: number; tokens: number }[]) =>
  scores.map(({ logprob, tokens }) => ({ logprob: expect.closeTo(logprob, 3), tokens }));

test.each(KERNELS)("scores are those of transformers, with the kernels '%s'", async (kernels) => {
  const own = await open(folder, { ...EXACT, kernels });
  const ids = await own.tokenize(prompt, { raw: true });
  const calls = [own.score(prompt, continuations, { raw: true }), own.score(ids, continuations)];
  calls.push(own.score(prompt, continuations));
  const { raw, chat } = expected.scores;
  expect(await Promise.all(calls)).toEqual([raw, raw, chat].map(near));
});

test("many continuations keep their order, and an empty one is certain", async () => {
  const many = Array.from({ length: 50 }, () => [...continuations, ""]).flat();
  const wanted = Array.from({ length: 50 }, () => [...near(expected.scores.raw), { logprob: 0, tokens: 0 }]).flat();
  expect(await model.score(prompt, many, { raw: true })).toEqual(wanted);
  expect(await model.score(prompt, [""])).toEqual([{ logprob: 0, tokens: 0 }]);
  expect(await model.score(prompt, [])).toEqual([]);
});

test.each<{ window: number; perplexity: number }>(expected.perplexities)(
  "perplexity in a context of $window is that of transformers",
  async ({ window, perplexity }) => {
    const own = await open(folder, { ...EXACT, contextLength: window });
    expect(Math.log(await own.perplexity(text))).toBeCloseTo(Math.log(perplexity), 4);
  },
);

test("a control token's spelling is scored as text", async () => {
  expect((await model.score("Hi", ["<|im_end|>"]))[0]?.tokens).toBeGreaterThan(5);
  const spelled = await model.score("<", ["|im_end|>"], { raw: true });
  const { logprob, tokens } = spelled[0] as (typeof spelled)[0];
  expect(Math.log(await model.perplexity("<|im_end|>"))).toBeCloseTo(-logprob / tokens, 5);
});

test("a continuation may fill the context, but not pass it", async () => {
  const own = await open(folder, { contextLength: 16 });
  expect(await own.score("1", ["2".repeat(15)], { raw: true })).toMatchObject([{ tokens: 15 }]);
  await expect(own.score("1", ["2", "2".repeat(16)], { raw: true })).rejects.toMatchObject(
    failure("CONTEXT_OVERFLOW", "continuations[1] have 17 tokens"),
  );
});

test("both can be aborted, and end with their model", async () => {
  const own = await open(roomy());
  const long = "1 2 3 ".repeat(25_000);
  const calls = (signal?: AbortSignal) => [own.score("Hi", [long], { signal }), own.perplexity(long, { signal })];
  const reasons = async (started: Promise<unknown>[]) => Promise.all(started.map((call) => call.catch((e) => e)));
  expect(await reasons(calls(AbortSignal.abort("early")))).toEqual(["early", "early"]);
  expect(await reasons(calls(AbortSignal.timeout(300)))).toMatchObject(Array(2).fill({ name: "TimeoutError" }));
  expect((await own.score("Hi", ["a"]))[0]?.logprob).toBeLessThan(0);
  const running = reasons(calls());
  await expect.poll(() => own.stats().activeRequests, { timeout: 20_000 }).toBeGreaterThan(0);
  await own.dispose();
  expect([...(await running), ...(await reasons(calls()))]).toMatchObject(Array(4).fill({ code: "DISPOSED" }));
});
