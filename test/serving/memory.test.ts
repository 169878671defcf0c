import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { estimate, loadTranscriber, type Model } from "../../lib/index.js";
import { begin, ENDLESS, lastLogits, load, open, roomy, share } from "../model/support.js";
import { audioOf, silence, TINY } from "../speech/support.js";
import { failure } from "../support.js";
import { ask, essence, idsOf, joined, leastMemory, qwen, TOKEN_BYTES } from "./support.js";

const folder = qwen();
const free = await share(folder, { device: "cpu", threads: 1, prefixCache: false });
const sized = { device: "cpu", threads: 1, contextLength: 1024 } as const;
const least = await leastMemory(folder, sized);

/** Returns a function that gives the most that the model has been seen to hold. */
function watch(model: Model): () => number {
  let most = 0;
  const timer = setInterval(() => {
    most = Math.max(most, model.stats().memoryBytes);
  }, 1);
  onTestFinished(() => clearInterval(timer));
  return () => most;
}

test("what can never fit is OUT_OF_MEMORY at the load, just where estimate says so", async () => {
  for (const memoryLimit of [1, least - 2 ** 14]) {
    await expect(load(folder, { ...sized, memoryLimit })).rejects.toMatchObject(
      failure("OUT_OF_MEMORY", "memoryLimit"),
    );
  }
  expect((await open(folder, { ...sized, memoryLimit: least })).info.contextLength).toBe(1024);
});

test("the default context is what fits, and can be filled", async () => {
  const options = { device: "cpu", threads: 1, memoryLimit: least } as const;
  const model = await open(folder, options);
  const { contextLength } = model.info;
  expect(contextLength).toBeGreaterThanOrEqual(1024);
  expect(contextLength).toBeLessThan(8192);
  expect(await estimate(folder, options)).toMatchObject({ fits: true, contextLength, maxContextLength: contextLength });
  const reply = await model.generate(idsOf(1, contextLength - 20), ENDLESS);
  expect(reply).toMatchObject({ finishReason: "length", usage: { contextTokens: contextLength } });
});

test.each(["paged", "contiguous"] as const)(
  "replies that outgrow the limit together take turns, and keep every bit (%s)",
  async (layout) => {
    const options = { ...sized, kvCache: { layout } };
    const memoryLimit = await leastMemory(folder, options);
    const model = await open(folder, { ...options, memoryLimit });
    const most = watch(model);
    const run = (one: Model) =>
      Promise.all(
        [1, 2, 3, 4].map(async (seed) => {
          const sampling = { seed, temperature: 1, presencePenalty: 0.5, logprobs: 0 };
          return essence(await one.generate(idsOf(seed, 100), { ...ENDLESS, ...sampling, maxTokens: 400 }));
        }),
      );
    expect(await run(model)).toEqual(await run(free));
    expect(most()).toBeGreaterThan(model.info.weightBytes + 512 * TOKEN_BYTES);
    expect(most()).toBeLessThanOrEqual(memoryLimit);
  },
);

test("the prefix cache and idle sessions give way, and the sessions lose nothing", async () => {
  const model = await open(folder, { ...sized, memoryLimit: least });
  const most = watch(model);
  await ask(model, idsOf(1, 600));
  const sessions = [model.session(), model.session(), model.session()];
  for (const [i, session] of sessions.entries()) await session.forward(idsOf(2 + i, 700));
  expect(essence(await ask(model, idsOf(9, 1000)))).toEqual(essence(await ask(free, idsOf(9, 1000))));
  expect((await ask(model, idsOf(1, 600))).usage.cachedTokens).toBeLessThan(599);
  for (const [i, session] of sessions.entries()) {
    expect(await lastLogits(session, [1])).toEqual(await lastLogits(free.session(), joined(idsOf(2 + i, 700), [1])));
  }
  expect(most()).toBeLessThanOrEqual(least);
});

test("two models keep their own limits, caches and counts", async () => {
  const [small, large] = [await open(folder, { ...sized, memoryLimit: least }), await open(qwen("qwen3-sliding"))];
  const prompt = idsOf(1, 900);
  const first = await ask(large, prompt);
  const replies = await Promise.all([1, 2, 3].map((seed) => ask(small, idsOf(seed, 900))));
  expect(replies[0]?.usage.cachedTokens).toBe(0);
  expect(replies.map(essence)[0]).toEqual(essence(await ask(free, prompt)));
  expect(small.stats().memoryBytes).toBeLessThanOrEqual(least);
  await small.dispose();
  expect(await ask(large, prompt)).toMatchObject({ tokens: first.tokens, usage: { cachedTokens: 899 } });
});

test("a transcriber keeps to its memoryLimit too", async () => {
  await expect(loadTranscriber(TINY, { memoryLimit: 1e6 })).rejects.toMatchObject(
    failure("OUT_OF_MEMORY", "memoryLimit"),
  );
  const transcriber = await loadTranscriber(TINY, { memoryLimit: 400e6, quantize: 8 });
  onTestFinished(() => transcriber.dispose());
  expect(await transcriber.transcribe(audioOf(silence(1)), { vad: false, language: "en" })).toMatchObject({
    duration: 1,
  });
});

test("stats counts a call from its start until its caller has the outcome", async () => {
  const model = await open(roomy(), { maxConcurrency: 2 });
  const counts = () => [model.stats().activeRequests, model.stats().queuedRequests];
  const idle = model.stats();
  expect(idle).toMatchObject({ activeRequests: 0, queuedRequests: 0, prefixCacheBytes: 0 });
  expect(idle.memoryBytes).toBeGreaterThanOrEqual(model.info.weightBytes);

  const running = await Promise.all([1, 2].map((seed) => begin(model.stream(idsOf(seed, 200), ENDLESS))));
  const controller = new AbortController();
  const { signal } = controller;
  const waiting = Promise.allSettled([model.generate("Hi", { signal }), model.session().forward([1], { signal })]);
  model.stream("never read");
  expect(counts()).toEqual([2, 2]);
  await setImmediate();
  expect(model.stats().memoryBytes).toBeGreaterThan(idle.memoryBytes);
  controller.abort();
  await waiting;
  expect(counts()).toEqual([2, 0]);
  for (const reader of running) await reader.return?.();
  expect(counts()).toEqual([0, 0]);
  await expect.poll(() => model.stats().prefixCacheBytes).toBeGreaterThan(0);

  await model.dispose();
  expect(() => model.stats()).toThrow(/disposed/);
});
