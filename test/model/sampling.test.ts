import { describe, expect, test } from "vitest";
import type { GenerateOptions } from "../../lib/index.js";
import { allLogits, checkpoint, collect, lastLogits, logSoftmax, open, ranked, share } from "./support.js";

const prompt = Uint32Array.of(5, 90, 17, 200, 33, 5, 261);
const folder = checkpoint("llama-f32");
const models = {
  default: await share(folder, { device: "cpu" }),
  mlx: await share(folder, { device: "cpu", kernels: "mlx" }),
};

describe.each(Object.entries(models))("on the %s kernels", (_, model) => {
  const run = async (options: GenerateOptions) => [
    ...(await model.generate(prompt, { maxTokens: 24, ignoreEos: true, ...options })).tokens,
  ];

  async function greedyByHand(options: GenerateOptions): Promise<number[]> {
    const { logitBias = {}, repetitionPenalty = 1, presencePenalty = 0, frequencyPenalty = 0 } = options;
    const session = model.session();
    const reply: number[] = [];
    while (reply.length < 24) {
      const logits = await lastLogits(session, reply.length ? reply.slice(-1) : prompt);
      const scores = Array.from(logits, (logit, token) => {
        const count = reply.filter((drawn) => drawn === token).length;
        const biased = logit + (logitBias[token] ?? 0);
        const penalty = count || prompt.includes(token) ? repetitionPenalty : 1;
        const scaled = biased < 0 ? biased * penalty : biased / penalty;
        return scaled - count * frequencyPenalty - (count ? presencePenalty : 0);
      });
      reply.push(ranked(scores)[0] as number);
    }
    return reply;
  }

  const favoured = { 5: 4, 40: 4, 41: 4, 300: 3.5 };
  test.each<GenerateOptions>([
    {},
    { repetitionPenalty: 3 },
    { repetitionPenalty: 0.5 },
    { presencePenalty: 2 },
    { presencePenalty: -1 },
    { frequencyPenalty: 0.4 },
    { frequencyPenalty: -0.5 },
    { repetitionPenalty: 1.2, presencePenalty: 0.3, frequencyPenalty: 0.2 },
  ])("logitBias with %j picks the tokens worked out by hand", async (penalties) => {
    const tokens = await run({ logitBias: favoured, ...penalties });
    expect(tokens).toEqual(await greedyByHand({ logitBias: favoured, ...penalties }));
    expect(tokens).not.toEqual(await run(Object.keys(penalties).length ? { logitBias: favoured } : {}));
  });

  test("a banned token is never drawn, at any temperature", async () => {
    const banned = Array.from({ length: 298 }, (_, i) => [i + 2, -Infinity]);
    const tokens = await run({ logitBias: Object.fromEntries(banned), temperature: 100, seed: 1, maxTokens: 100 });
    expect(new Set(tokens)).toEqual(new Set([0, 1, 300]));
  });

  test.each<GenerateOptions>([{ topK: 1 }, { topP: 0 }, { minP: 1 }, { temperature: 1e-30 }])(
    "%j leaves only the likeliest token",
    async (options) => expect(await run({ temperature: 5, ...options })).toEqual(await run({ temperature: 0 })),
  );

  test.each<GenerateOptions>([
    { temperature: 0.3 },
    { temperature: 1, topK: 4 },
    { temperature: 0.5, topP: 0.4 },
    { temperature: 0.8, minP: 0.4 },
    { temperature: 2, topK: 8, topP: 0.6, minP: 0.1 },
  ])("%j draws from the distribution worked out by hand", async (options) => {
    const { temperature = 1, topK = Infinity, topP = 1, minP = 0 } = options;
    const logits = await lastLogits(model.session(), [7]);
    const sharesOf = (tokens: number[]) =>
      logSoftmax(tokens.map((t) => (logits[t] as number) / temperature)).map(Math.exp);
    const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
    const likeliest = ranked(logits).slice(0, topK);
    const before = sharesOf(likeliest) as [number, ...number[]];
    const kept = likeliest.filter(
      (_, i) => sum(before.slice(0, i)) < topP && (before[i] as number) >= minP * before[0],
    );

    const DRAWS = 200;
    const draw = (seed: number) =>
      model.generate(Uint32Array.of(7), { ...options, seed, maxTokens: 1, ignoreEos: true });
    const drawn = (await Promise.all(Array.from({ length: DRAWS }, (_, seed) => draw(seed)))).map((r) => r.tokens[0]);
    expect(kept).toEqual(expect.arrayContaining([...new Set(drawn)]));
    for (const [i, share] of sharesOf(kept).slice(0, 8).entries()) {
      const count = drawn.filter((token) => token === kept[i]).length;
      expect(Math.abs(count - DRAWS * share)).toBeLessThan(4 * Math.sqrt(DRAWS * share * (1 - share)));
    }
  });

  test("equal seeds repeat and other calls vary, alone and in a batch", async () => {
    const seeds = [1, 2, -1, 2 ** 32 + 1, Number.MAX_SAFE_INTEGER, 0];
    const sample = (seed?: number) => run({ temperature: 1, seed });
    const alone: number[][] = [];
    for (const seed of seeds) alone.push(await sample(seed));
    const together = await Promise.all([...seeds, 1, undefined, undefined].map(sample));
    expect(together.slice(0, 7)).toEqual([...alone, alone[0]]);
    expect(new Set(together.map(String)).size).toBe(8);
  });

  test("logprobs are the model's own, before any filter or temperature", async () => {
    const filters = { temperature: 3, topK: 50, seed: 3, repetitionPenalty: 2, logitBias: { 40: 5 } };
    const options = { ...filters, maxTokens: 30, ignoreEos: true, logprobs: 4 };
    const { reply, texts } = await collect(model.stream(prompt, options));
    const rows = (await allLogits(model, Uint32Array.of(...prompt, ...reply.tokens))).slice(prompt.length - 1);
    const expected = [...reply.tokens].map((drawn, i) => {
      const row = logSoftmax(rows[i] as Float32Array);
      const scored = (token: number) => ({ token, logprob: expect.closeTo(row[token] as number, 2) });
      return { ...scored(drawn), top: ranked(row).slice(0, 4).map(scored) };
    });
    expect(reply.logprobs).toMatchObject(expected);
    expect(texts.flatMap((event) => event.logprobs)).toEqual(reply.logprobs);
  });
});

test("logprobs: 0 gives no alternatives, and without the option there are none at all", async () => {
  const options = { maxTokens: 1, logitBias: { 293: 100 } };
  const { logprobs } = await models.default.generate(prompt, { ...options, logprobs: 0 });
  expect(logprobs).toEqual([{ token: 293, text: "é", bytes: [0xc3, 0xa9], logprob: expect.any(Number) }]);
  const { reply, texts } = await collect(models.default.stream(prompt, options));
  expect(reply).not.toHaveProperty("logprobs");
  expect(texts).toEqual([{ type: "text", text: "é" }]);
});

test.each<[object, GenerateOptions]>([
  [{}, { temperature: 0 }],
  [{ do_sample: true }, { temperature: 1 }],
  [{ do_sample: false, temperature: 0.7 }, { temperature: 0 }],
  [
    { do_sample: true, temperature: 0.7, top_k: 5 },
    { temperature: 0.7, topK: 5 },
  ],
  [
    { do_sample: true, top_k: -1, top_p: 0.3, min_p: null },
    { temperature: 1, topP: 0.3 },
  ],
  [
    { temperature: 2, min_p: 0.5, repetition_penalty: 0.7 },
    { temperature: 2, minP: 0.5, repetitionPenalty: 0.7 },
  ],
])("generation_config.json with %j means %j, unless the call says otherwise", async (config, meaning) => {
  const model = await open(checkpoint("llama-f32", { "generation_config.json": config }), { device: "cpu" });
  const common = { maxTokens: 24, ignoreEos: true, seed: 9 };
  const overrides = { temperature: 1.5, topK: 0, topP: 1, minP: 0, repetitionPenalty: 1 };
  for (const [given, meant] of [
    [{ temperature: undefined }, meaning],
    [overrides, overrides],
  ]) {
    const { tokens } = await models.default.generate(prompt, { ...common, ...meant });
    expect((await model.generate(prompt, { ...common, ...given })).tokens).toEqual(tokens);
  }
});
