import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { failure } from "../support.js";
import { begin, collect, dictate, drain, ENDLESS, roomy, share } from "./support.js";

// With one slot and no queue, a call succeeds only if no other is running.
const ONE_SLOT = { maxConcurrency: 1, maxQueue: 0, prefixCache: false };
const models = { default: await share(roomy(), ONE_SLOT), mlx: await share(roomy(), { ...ONE_SLOT, kernels: "mlx" }) };
const short = { maxTokens: 12, ignoreEos: true };

describe.each(Object.entries(models))("on the %s kernels", async (_, model) => {
  const cold = await model.generate("Hi", short);
  const expectIdle = async () => expect((await model.generate("Hi", short)).tokens).toEqual(cold.tokens);

  test("events come as prefill, text, finish, and add up to what generate gives", async () => {
    const prompt = Uint32Array.from({ length: 1100 }, (_, i) => i % 290);
    const { events, texts, reply } = await collect(model.stream(prompt, short));
    expect(events.map(({ type }) => type).join(" ")).toMatch(/^(prefill ){2,}(text )+finish$/);
    const prefills = events.filter((event) => event.type === "prefill");
    expect(prefills.at(-1)).toEqual({ type: "prefill", done: 1100, total: 1100 });
    expect(prefills.map(({ done }) => done)).toEqual(
      [...new Set(prefills.map(({ done }) => done))].sort((a, b) => a - b),
    );
    expect(texts.map(({ text }) => text).join("")).toBe(reply.text);
    expect(await model.generate(prompt, short)).toEqual({ ...reply, timings: expect.any(Object) });
  });

  test("text comes in whole characters", async () => {
    const { texts } = await collect(model.stream(Uint32Array.of(299), await dictate(model, "X森😀")));
    expect(texts.map(({ text }) => text)).toEqual(["X", "森", "😀"]);
  });

  test("it starts at the first read", async () => {
    const reader = model.stream("Hi", ENDLESS)[Symbol.asyncIterator]();
    await expectIdle();
    expect(await reader.return?.()).toMatchObject({ done: true });
    expect(await reader.next()).toMatchObject({ done: true });
  });

  test("it throws at the first read", async () => {
    const stream = model.stream("Hi", { topP: 2 });
    await setTimeout(1);
    await expect(collect(stream)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "topP"));
  });

  test("it can be read only once", async () => {
    const stream = model.stream("Hi", short);
    await collect(stream);
    await expect(collect(stream)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "once"));
  });

  test("unread events wait while the work goes on", async () => {
    const reader = model.stream("Hi", short)[Symbol.asyncIterator]();
    await reader.next();
    await expect.poll(() => model.generate("Hi", short), { timeout: 20_000 }).toBeDefined();
    expect((await collect({ [Symbol.asyncIterator]: () => reader })).reply.text).toBe(cold.text);
  });

  test("leaving the loop cancels the work", async () => {
    let count = 0;
    for await (const _ of model.stream("Hi", ENDLESS)) {
      if (++count < 5) continue;
      await expect(model.generate("Hi", short)).rejects.toMatchObject(failure("QUEUE_FULL", "maxQueue"));
      break;
    }
    await expectIdle();
  });

  test("leaving ends a read that is waiting", async () => {
    const silent = { ...ENDLESS, logitBias: { 300: 100 } };
    const reader = model.stream(Uint32Array.of(1), silent)[Symbol.asyncIterator]();
    await reader.next();
    const waiting = reader.next();
    await reader.return?.();
    expect(await waiting).toMatchObject({ done: true });
    await expectIdle();
  });

  test("an abort throws its reason at the next read, whatever is in the buffer", async () => {
    const controller = new AbortController();
    const reader = await begin(model.stream("Hi", { ...ENDLESS, signal: controller.signal }));
    await setTimeout(20);
    controller.abort("enough");
    await expect(reader.next()).rejects.toBe("enough");
    expect(await reader.next()).toMatchObject({ done: true });
    await expectIdle();
  });

  test("a signal that has already aborted starts nothing", async () => {
    const options = { ...ENDLESS, signal: AbortSignal.abort() };
    await expect(drain(model.stream("Hi", options)[Symbol.asyncIterator]())).rejects.toBe(options.signal.reason);
    await expect(model.generate("Hi", options)).rejects.toBe(options.signal.reason);
    await expectIdle();
  });

  test("a stop string ends the work", async () => {
    const options = { ...ENDLESS, logitBias: { 16: 100 }, stop: ["111"] };
    expect(await model.generate("Hi", options)).toMatchObject({ text: "", finishReason: "stop" });
    await expectIdle();
  });
});
