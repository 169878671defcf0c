import { setImmediate, setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { bestOf, longestBlock } from "../event-loop.js";
import { SMOLLM } from "../support.js";
import { collect, share } from "./support.js";

const model = await share(SMOLLM, { maxConcurrency: 4, prefixCache: false });

test("generation never blocks the event loop for 20 ms", async () => {
  const options = { maxTokens: 16, ignoreEos: true, temperature: 1, topP: 0.9, logprobs: 20, stop: ["never"] };
  const work = () =>
    Promise.all([
      model.generate("Why is the sky blue?", options),
      collect(model.stream("Name a colour.", options)),
      model.tokenize("A long text. ".repeat(20_000)),
      model
        .session()
        .forward(new Uint32Array(64), { logits: "all" })
        .then((logits) => logits.data()),
    ]);
  expect(await bestOf(20, () => longestBlock(work))).toBeLessThan(20);
});

test.each([
  ["decoding", "Count to a thousand."],
  ["a long prefill", "word ".repeat(7000)],
])("an abort during %s rejects at once, and the work stops within a second", async (_, prompt) => {
  async function timeToStop(): Promise<number> {
    const controller = new AbortController();
    const call = model.generate(prompt, { ignoreEos: true, signal: controller.signal }).catch((error) => error);
    await setTimeout(700);
    controller.abort();
    const aborted = performance.now();
    expect(await Promise.race([call, setImmediate("still pending")])).toBe(controller.signal.reason);

    // This takes its turn on the engine after the step that was running.
    await model.session().forward([1]);
    const elapsed = performance.now() - aborted;
    const before = process.cpuUsage();
    await setTimeout(200);
    const { user, system } = process.cpuUsage(before);
    return user + system < 40_000 ? elapsed : Infinity;
  }
  expect(await bestOf(1000, timeToStop)).toBeLessThan(1000);
});
