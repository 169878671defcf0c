import { describe, expect, test } from "vitest";
import type { Message } from "../../lib/index.js";
import { begin, collect, ENDLESS, open, relativeError, share } from "../model/support.js";
import { FLOAT16_CACHE } from "../model/tolerances.js";
import { ASK, ask, essence, idsOf, joined, PAGE, qwen, TOKEN_BYTES } from "./support.js";

const folder = qwen();
const cold = await share(folder, { device: "cpu", prefixCache: false });
const shared = idsOf(1, 300);

describe.each(["paged", "contiguous"] as const)("with the %s layout", (layout) => {
  const openWarm = (options = {}) => open(folder, { device: "cpu", kvCache: { layout }, ...options });

  test("any common prefix is reused, to the token, and the reply keeps every bit", async () => {
    const model = await openWarm();
    expect((await ask(model, shared)).usage.cachedTokens).toBe(0);
    for (const length of [1, 50, 127, 128, 129, 256, 300]) {
      const prompt = joined(shared.subarray(0, length), [299], idsOf(length, 9));
      const reply = await ask(model, prompt);
      expect(reply.usage).toMatchObject({ promptTokens: length + 10, cachedTokens: length });
      expect(essence(reply)).toEqual(essence(await ask(cold, prompt)));
    }
    const again = await ask(model, shared);
    expect(again.usage.cachedTokens).toBe(shared.length - 1);
    expect(essence(again)).toEqual(essence(await ask(cold, shared)));
  });

  test("calls that arrive together compute their prefix once", async () => {
    const model = await openWarm();
    const system = idsOf(2, 1000);
    const prompts = [0, 1, 2, 3, 4, 5].map((i) => joined(system, [i], idsOf(i, 20)));
    const replies = await Promise.all(prompts.map((prompt) => ask(model, prompt)));
    expect(replies.map(({ usage }) => usage.cachedTokens)).toEqual([0, 1000, 1000, 1000, 1000, 1000]);
    expect(replies.map(essence)).toEqual((await Promise.all(prompts.map((prompt) => ask(cold, prompt)))).map(essence));
  });

  test("a call that waits for another's prefix survives that call's abort", async () => {
    const model = await openWarm();
    const system = idsOf(3, 3000);
    const first = model.stream(system, ENDLESS)[Symbol.asyncIterator]();
    await first.next();
    const second = ask(model, joined(system, [7]));
    await first.return?.();
    expect(essence(await second)).toEqual(essence(await ask(cold, joined(system, [7]))));
  });

  test("a running call and a session lend their prefixes", async () => {
    const model = await openWarm();
    const running = await begin(model.stream(shared, ENDLESS));
    const session = model.session();
    await session.forward(idsOf(4, 200));
    for (const known of [shared, idsOf(4, 200)]) {
      const reply = await ask(model, joined(known, [299, 1]));
      expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(known.length);
      expect(essence(reply)).toEqual(essence(await ask(cold, joined(known, [299, 1]))));
    }
    await running.return?.();
  });

  test.each(["break", "signal"])("after a stream is left by %s, its tokens are reused and are right", async (how) => {
    const model = await openWarm();
    const controller = new AbortController();
    const seen: number[] = [];
    const read = async () => {
      for await (const event of model.stream(shared, { ...ENDLESS, logprobs: 0, signal: controller.signal })) {
        if (event.type === "text") seen.push(...(event.logprobs ?? []).map(({ token }) => token));
        if (seen.length >= 5 && how === "break") break;
        if (seen.length >= 5) controller.abort();
      }
    };
    await read().catch((error) => expect(error).toBe(controller.signal.reason));
    const prompt = joined(shared, seen, [299, 2]);
    const reply = await ask(model, prompt);
    expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(shared.length + seen.length - 1);
    expect(essence(reply)).toEqual(essence(await ask(cold, prompt)));
  });

  test("maxBytes caps it, and the least recently used goes first", async () => {
    const maxBytes = 7 * PAGE * TOKEN_BYTES;
    const model = await openWarm({ prefixCache: { maxBytes } });
    const cachedOf = async (seed: number) => (await ask(model, joined([seed], idsOf(seed, 200)))).usage.cachedTokens;
    await cachedOf(0);
    for (let seed = 1; seed <= 8; seed++) {
      await cachedOf(seed);
      expect(await cachedOf(0)).toBe(200);
      expect(model.stats().prefixCacheBytes).toBeLessThanOrEqual(maxBytes);
    }
    expect(model.stats().prefixCacheBytes).toBeGreaterThan(0);
    expect(await cachedOf(1)).toBe(0);
  });
});

test("a chat computes only what is new", async () => {
  const model = await open(folder, { device: "cpu" });
  const options = { system: "Be brief. ".repeat(20), ...ASK };
  const [chat, coldChat] = [model.chat(options), cold.chat(options)];
  let known = 0;
  for (const question of ["one", "two", "three"]) {
    const reply = await chat.send(question);
    expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(known);
    expect(essence(reply)).toEqual(essence(await coldChat.send(question)));
    known = reply.usage.promptTokens;
  }
});

test("prefill events count from what was cached, and the rate leaves it out", async () => {
  const model = await open(folder);
  const system = idsOf(5, 2000);
  await ask(model, system);
  const { events, reply } = await collect(model.stream(joined(system, [299]), ASK));
  expect(events.filter(({ type }) => type === "prefill")).toEqual([{ type: "prefill", done: 2001, total: 2001 }]);
  const { promptTokensPerSecond, firstTokenMs } = reply.timings;
  expect(promptTokensPerSecond).toBeGreaterThanOrEqual(1000 / firstTokenMs);
  expect(promptTokensPerSecond).toBeLessThan(2001 * (1000 / firstTokenMs));
});

test("prefixCache: false reuses and keeps nothing", async () => {
  const replies = [await ask(cold, shared), ...(await Promise.all([ask(cold, shared), ask(cold, shared)]))];
  expect(replies.map(({ usage }) => usage.cachedTokens)).toEqual([0, 0, 0]);
  expect(cold.stats().prefixCacheBytes).toBe(0);
});

test("the path that GPUs take reuses prefixes too", async () => {
  const model = await open(folder, { kernels: "mlx" });
  await ask(model, shared);
  const prompt = joined(shared.subarray(0, 200), [299]);
  const [reply, expected] = [await ask(model, prompt), await ask(cold, prompt)];
  expect(reply).toMatchObject({ tokens: expected.tokens, usage: { cachedTokens: 200 } });
  const scores = [reply, expected].map(({ logprobs = [] }) => [logprobs.map(({ logprob }) => logprob)]);
  expect(relativeError(scores[0] ?? [], scores[1] ?? [])).toBeLessThan(FLOAT16_CACHE);
});

describe.each(["paged", "contiguous"] as const)("a sliding window, with the %s layout,", (layout) => {
  const openBoth = () =>
    Promise.all(
      [true, false].map((prefixCache) =>
        open(qwen("qwen3-sliding"), { device: "cpu", kvCache: { layout }, prefixCache }),
      ),
    );

  test.each([60, 600])("is not cut back to a part of %i tokens that it has forgotten", async (length) => {
    const [model, plain] = await openBoth();
    const prompt = idsOf(6, length);
    await ask(model, prompt);
    for (const kept of [length - 10, length / 2, 5]) {
      const changed = joined(prompt.subarray(0, kept), [299], idsOf(7, 9));
      expect(essence(await ask(model, changed))).toEqual(essence(await ask(plain, changed)));
    }
  });

  test("is reused from the end of the system message", async () => {
    const [model, plain] = await openBoth();
    const system: Message = { role: "system", content: "Answer with care. ".repeat(30) };
    const boundary = (await model.tokenize([system])).indexOf(295) + 1;
    expect(boundary).toBeGreaterThan(300);
    for (const [i, question] of ["Why? ", "How? ", "Not? "].entries()) {
      const messages: Message[] = [system, { role: "user", content: question.repeat(80) }];
      const reply = await ask(model, messages);
      expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(i === 0 ? 0 : boundary);
      expect(essence(reply)).toEqual(essence(await ask(plain, messages)));
    }
  });
});
