import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadModel } from "../../lib/index.js";
import { failure, seeded } from "../support.js";
import { begin, checkpoint, ENDLESS, open, roomy } from "./support.js";

const prompt = Uint32Array.of(1, 2, 3);
const short = { maxTokens: 4, ignoreEos: true };

test("calls past maxConcurrency wait in order, and calls past maxQueue fail", async () => {
  const model = await open(roomy(), { maxConcurrency: 2, maxQueue: 2 });
  const running = await Promise.all([1, 2].map(() => begin(model.stream(prompt, ENDLESS))));
  const finished: string[] = [];
  const waiting = ["first", "second"].map((name) => model.generate(prompt, short).then(() => finished.push(name)));
  await expect(model.generate(prompt, short)).rejects.toMatchObject(failure("QUEUE_FULL", "maxQueue"));
  await expect(model.session().forward(prompt)).rejects.toMatchObject(failure("QUEUE_FULL", "maxQueue"));
  for (let i = 0; i < 30; i++) await running[1]?.next();
  expect(finished).toEqual([]);

  await running[0]?.return?.();
  await Promise.all(waiting);
  expect(finished).toEqual(["first", "second"]);
});

test("a waiting call can be aborted, which frees its place", async () => {
  const model = await open(roomy(), { maxConcurrency: 1, maxQueue: 1 });
  const running = await begin(model.stream(prompt, ENDLESS));
  const controller = new AbortController();
  const aborted = model.generate(prompt, { signal: controller.signal });
  await setImmediate();
  controller.abort();
  await expect(aborted).rejects.toBe(controller.signal.reason);
  const next = model.generate(prompt, short);
  await setImmediate();
  await running.return?.();
  expect((await next).tokens).toHaveLength(4);
});

test("a session that waits for a slot can be disposed of while the slot is still taken", {
  timeout: 5000,
}, async () => {
  const model = await open(roomy(), { maxConcurrency: 1 });
  await begin(model.stream(prompt, ENDLESS));
  const session = model.session();
  const call = session.forward(prompt).catch((error) => error);
  await setImmediate();
  await session.dispose();
  expect(await call).toMatchObject({ code: "DISPOSED" });
});

test("a short call overtakes a long prompt, and another model's work", async () => {
  const [model, other] = await Promise.all([open(roomy()), open(checkpoint("llama-q4"))]);
  const long = model.stream(new Uint32Array(150_000))[Symbol.asyncIterator]();
  await long.next();
  for (const one of [model, other]) expect((await one.generate(prompt, short)).tokens).toHaveLength(4);
  await long.return?.();
});

test.each(["", "mlx"])("calls that are aborted at random leave the rest alone, on the kernels %j", async (kernels) => {
  const model = await open(checkpoint("llama-f32"), { kernels, maxConcurrency: 5 });
  const { below } = seeded(4);
  const options = { maxTokens: 12, ignoreEos: true };
  const { tokens } = await model.generate(prompt, options);
  const replies = await Promise.all(
    Array.from({ length: 60 }, () => {
      const signal = AbortSignal.timeout(below(80));
      const doomed = model.generate(new Uint32Array(1 + below(200)), { ...ENDLESS, signal });
      return doomed.catch((error) => expect(error).toBe(signal.reason)).then(() => model.generate(prompt, options));
    }),
  );
  for (const reply of replies) expect(reply.tokens).toEqual(tokens);
});

test("many calls share one signal without a warning", async () => {
  const warn = vi.spyOn(process, "emitWarning");
  onTestFinished(() => warn.mockRestore());
  const folder = roomy();
  const model = await open(folder);
  const controller = new AbortController();
  const { signal } = controller;
  const calls = Array.from({ length: 12 }, () => [
    model.generate("Hi", { ...ENDLESS, signal }),
    model.chat({ ...ENDLESS, signal }).send("Hi"),
    model.session().forward(new Uint32Array(100_000), { signal }),
    loadModel(folder, { signal }),
  ]).flat();
  const outcomes = Promise.allSettled(calls);
  await setImmediate();
  controller.abort();
  expect(await outcomes).toEqual(calls.map(() => ({ status: "rejected", reason: signal.reason })));
  expect(warn).not.toHaveBeenCalled();
});
