import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { failure } from "../support.js";
import { checkpoint, lastLogits, open, referenceOf, relativeError, roomy, share, VOCAB } from "./support.js";
import { FLOAT16_CACHE } from "./tolerances.js";

const { tokens } = await referenceOf("llama-f32");
const COLD = { prefixCache: false };
const models = { default: await share(roomy(), COLD), mlx: await share(roomy(), { ...COLD, kernels: "mlx" }) };

describe.each(Object.entries(models))("on the %s kernels", (_, model) => {
  /** Stock MLX may round a key the other way in another chunking. */
  async function expectCold(logits: Float32Array, sequence: ArrayLike<number>) {
    expect(relativeError([logits], [await lastLogits(model.session(), sequence)])).toBeLessThan(FLOAT16_CACHE);
  }

  test("forward gives float32 logits, for the last token or for all", async () => {
    const session = model.session();
    expect(session.length).toBe(0);
    expect(await session.forward([1, 2])).toMatchObject({ shape: [VOCAB], dtype: "float32" });
    expect((await session.forward([3], { logits: "all" })).shape).toEqual([1, VOCAB]);
    const all = await session.forward([4, 5], { logits: "all" });
    expect(session.length).toBe(5);
    await session.dispose();
    await expectCold((await all.slice([1, 0], [2, VOCAB]).data()) as Float32Array, [1, 2, 3, 4, 5]);
  });

  test("calls run in the order in which they were made, past one that fails", async () => {
    const session = model.session();
    const first = [session.forward(tokens), session.rewind(2), session.forward([7, 8])];
    const refused = expect(session.rewind(5)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "0 to 4"));
    const last = lastLogits(session, [9]);
    await Promise.all([...first, refused]);
    await expectCold(await last, [...tokens.subarray(0, 2), 7, 8, 9]);
    expect(session.length).toBe(5);
  });

  test.each([0, 1, 127, 128, 129, 150])("rewind(%i) forgets the rest", async (length) => {
    const session = model.session();
    await session.forward(tokens);
    await session.rewind(length);
    expect(session.length).toBe(length);
    await expectCold(await lastLogits(session, [7, 8]), [...tokens.subarray(0, length), 7, 8]);
  });

  test.each([0, 30])("a call that is aborted after %i ms appends nothing", async (delay) => {
    const session = model.session();
    await session.forward([1, 2, 3]);
    const controller = new AbortController();
    const aborted = session.forward(new Uint32Array(150_000), { signal: controller.signal });
    const next = lastLogits(session, [4]);
    if (delay) await setTimeout(delay);
    controller.abort();
    await expect(aborted).rejects.toBe(controller.signal.reason);
    await expectCold(await next, [1, 2, 3, 4]);
    expect(session.length).toBe(4);
  });

  test("dispose cancels its calls, and leaves other sessions alone", async () => {
    const [session, other] = [model.session(), model.session()];
    await other.forward([1]);
    const disposed = failure("DISPOSED", "session");
    const calls = Promise.allSettled([session.forward(new Uint32Array(150_000)), session.rewind(0)]);
    await setTimeout(10);
    await Promise.all([session.dispose(), session[Symbol.asyncDispose]()]);
    expect(await calls).toMatchObject([{ reason: disposed }, { reason: disposed }]);
    await expect(session.forward([1])).rejects.toMatchObject(disposed);
    await expectCold(await lastLogits(other, [2]), [1, 2]);
  });
});

test("a session may fill the context, but not pass it", async () => {
  const session = (await open(checkpoint("llama-f32"), { contextLength: 8 })).session();
  await session.forward([1, 2, 3, 4, 5]);
  await expect(session.forward([6, 7, 8, 9])).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "9 tokens"));
  await session.forward([6, 7, 8]);
  expect(session.length).toBe(8);
});
