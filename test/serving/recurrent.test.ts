import { statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Message, ModelOptions } from "../../lib/index.js";
import { lastLogits, load, newFolder, open, relativeError, share } from "../model/support.js";
import { FLOAT16_CACHE } from "../model/tolerances.js";
import { ASK, ask, essence, idsOf, joined, leastMemory, PAGE, qwen } from "./support.js";

const BASE = { device: "cpu", threads: 1 } as const;

describe.each(["qwen3_5", "lfm2"])("%s, whose state cannot be rewound,", async (name) => {
  const folder = qwen(name);
  const cold = await share(folder, { ...BASE, prefixCache: false });

  test("reuses a system prompt and earlier turns from states at the ends of messages", async () => {
    const model = await open(folder, BASE);
    const system: Message = { role: "system", content: "Be brief. ".repeat(30) };
    const length = (await model.tokenize([system], { raw: false })).length;
    const cached = [];
    for (const content of ["One?", "Two?", "Three?"]) {
      const messages: Message[] = [system, { role: "user", content }];
      const reply = await ask(model, messages);
      cached.push(reply.usage.cachedTokens);
      expect(essence(reply)).toEqual(essence(await ask(cold, messages)));
    }
    expect(cached[0]).toBe(0);
    for (const count of cached.slice(1)) expect(count).toBeGreaterThan(length - 15);
    expect(model.stats().prefixCacheBytes).toBeGreaterThan(0);
  });

  test("learns where prompts part, and computes a prefix once for calls that arrive together", async () => {
    const model = await open(folder, BASE);
    const prompts = [0, 1, 2, 3].map((i) => joined(idsOf(1, 200), [i], idsOf(i + 2, 9)));
    const replies = await Promise.all(prompts.map((prompt) => ask(model, prompt)));
    expect(replies.map(essence)).toEqual((await Promise.all(prompts.map((prompt) => ask(cold, prompt)))).map(essence));
    expect((await ask(model, joined(idsOf(1, 200), [299, 5]))).usage.cachedTokens).toBe(200);
  });

  test.each(["", "mlx"])("goes on after a restart from its last whole page, with the kernels %j", async (kernels) => {
    const options = { ...BASE, kernels, prefixCache: { dir: newFolder() } };
    const once = async (ids: Uint32Array) => {
      const model = await load(folder, options);
      return ask(model, ids).finally(() => model.dispose());
    };
    const prompt = idsOf(7, 2 * PAGE + 20);
    const [first, second] = [await once(prompt), await once(prompt)];
    expect([first.usage.cachedTokens, second.usage.cachedTokens]).toEqual([0, 2 * PAGE]);
    expect(second.tokens).toEqual(first.tokens);
    // The first page is there, but no state follows it.
    const shorter = joined(prompt.subarray(0, PAGE + 5), [299]);
    const third = await once(shorter);
    expect([third.usage.cachedTokens, third.tokens]).toEqual([0, (await ask(cold, shorter)).tokens]);
  });

  test.each(["", "mlx"])("forks, rewinds, saves and loads sessions, with the kernels %j", async (kernels) => {
    const model = await open(folder, { ...BASE, kernels });
    const ids = idsOf(8, PAGE + 30);
    const expected = async (length: number) => [await lastLogits(cold.session(), joined(ids.subarray(0, length), [9]))];
    const session = model.session();
    await session.forward(ids);
    const [whole, cut] = [join(newFolder(), "whole"), join(newFolder(), "cut")];
    for (const path of [whole, cut]) await session.save(path);
    truncateSync(cut, statSync(cut).size - 10);
    const rewound = await session.fork();
    await rewound.rewind(40);
    for (const each of [await model.loadSession(whole), await model.loadSession(cut), rewound, session]) {
      const wanted = await expected(each.length);
      expect(relativeError([await lastLogits(each, [9])], wanted)).toBeLessThan(
        kernels ? FLOAT16_CACHE : Number.MIN_VALUE,
      );
    }
  });

  test("takes drafts, beams and scores", async () => {
    const options = { regex: /(the other is in (north|south) and [a-c]; ){4}/, temperature: 1, seed: 3, logprobs: 1 };
    const [filled, stepped] = [
      await cold.generate("Hi", options),
      await cold.generate("Hi", { ...options, fill: false }),
    ];
    expect(essence(filled)).toEqual(essence(stepped));
    expect(filled.usage.filledTokens).toBeGreaterThan(0);

    const prompt = idsOf(9, 20);
    const beam = await cold.generate(prompt, { ...ASK, beams: { width: 3 } });
    const session = cold.session();
    const logits = await session.forward(joined(prompt, beam.tokens), { logits: "all" });
    const logprobs = await logits.softmax(-1).log().data();
    for (const [i, { token, logprob }] of (beam.logprobs ?? []).entries()) {
      expect(logprob).toBeCloseTo(logprobs[(prompt.length - 1 + i) * cold.info.vocabSize + token] as number, 4);
    }
    expect(beam.logprobs).toHaveLength(ASK.maxTokens);
    const texts = [" the other", " is in the west"];
    const alone = await Promise.all(texts.map((text) => cold.score("Hi", [text])));
    expect(await cold.score("Hi", texts)).toEqual(alone.flat());
  });

  test("answers alike in the least memory that fits one sequence", async () => {
    const options: ModelOptions = { ...BASE, contextLength: 2 * PAGE, maxConcurrency: 4 };
    const memoryLimit = await leastMemory(folder, options);
    const model = await open(folder, { ...options, memoryLimit });
    const prompts = [0, 1, 2, 3].map((i) => idsOf(20 + i, PAGE + 60));
    const replies = await Promise.all(prompts.map((prompt) => ask(model, prompt)));
    expect(replies.map(essence)).toEqual((await Promise.all(prompts.map((prompt) => ask(cold, prompt)))).map(essence));
    expect(model.stats().memoryBytes).toBeLessThanOrEqual(memoryLimit);
  });
});
