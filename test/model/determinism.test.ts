import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { seeded } from "../support.js";
import { allLogits, checkpoint, lastLogits, logSoftmax, open, VOCAB } from "./support.js";

const { below } = seeded(1);
const randomTokens = (length: number) => Uint32Array.from({ length }, () => below(VOCAB));
const bitsOf = (rows: Float32Array[]) => rows.map((row) => createHash("sha1").update(row).digest("hex"));

// The KV cache has pages of 128 positions.
const tokens = randomTokens(270);

describe.each([
  ["llama-f16", undefined],
  ["qwen3-bf16", undefined],
  ["llama-q4", undefined],
  ["qwen3-mixed", undefined],
  ["llama-f32", 8],
] as const)("on a CPU, the logits of %s (quantize: %s) keep every bit", (name, quantize) => {
  const openWith = (threads: number) =>
    open(checkpoint(name), { device: "cpu", threads, quantize, prefixCache: false });

  test("for any chunking", async () => {
    const model = await openWith(2);
    const whole = bitsOf(await allLogits(model, tokens));
    for (const chunk of [1, 3, 7, 33, 127, 128, 129]) {
      expect(bitsOf(await allLogits(model, tokens, chunk)), `${chunk} at a time`).toEqual(whole);
    }
    for (const length of [1, 127, 128, 129, 257]) {
      expect(bitsOf([await lastLogits(model.session(), tokens.subarray(0, length))])).toEqual([whole[length - 1]]);
    }
  });

  test("for any number of threads", async () => {
    const alone = bitsOf(await allLogits(await openWith(1), tokens));
    for (const threads of [2, 5]) {
      expect(bitsOf(await allLogits(await openWith(threads), tokens, 50)), `${threads} threads`).toEqual(alone);
    }
  });

  test("in any batch", async () => {
    const model = await openWith(2);
    const generate = async (prompt: Uint32Array) => {
      const reply = await model.generate(prompt, { maxTokens: 16, ignoreEos: true, logprobs: 3 });
      return reply.logprobs ?? [];
    };
    const prompts = [1, 2, 5, 31, 64, 120, 127, 128, 129, 250].map(randomTokens);
    const calls = [
      ...prompts.map((prompt) => () => generate(prompt)),
      ...[11, 270].map((chunk) => async () => bitsOf(await allLogits(model, tokens, chunk))),
    ];
    const alone = [];
    for (const call of calls) alone.push(await call());
    expect(await Promise.all(calls.map((call) => call()))).toEqual(alone);

    const [first] = await generate(tokens);
    const byHand = logSoftmax(await lastLogits(model.session(), tokens));
    expect(first?.logprob).toBeCloseTo(Math.max(...byHand), 5);
  });
});
