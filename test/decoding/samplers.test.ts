import { describe, expect, test } from "vitest";
import type { Curve, GenerateOptions } from "../../lib/index.js";
import { tableOf } from "../../lib/model/curve.js";
import { checkpoint, EOS, lastLogits, logSoftmax, ranked, share } from "../model/support.js";
import { seeded } from "../support.js";
import { EXACT, expected } from "./support.js";

const model = await share(checkpoint("llama-f32"), { ...EXACT, maxConcurrency: 64 });
const prompt = await model.tokenize(expected.prompt, { raw: true });
const logits = await lastLogits(model.session(), prompt);
const DRAWS = 1500;

const sharesOf = (bias: Record<number, number>) => logSoftmax(logits.map((x, i) => x + (bias[i] ?? 0))).map(Math.exp);
const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
const normalised = (weights: number[]) => weights.map((weight) => weight / sum(weights));

/** Each of the likeliest tokens, and all the rest together, come within four deviations of their share. */
async function expectDraws(options: GenerateOptions, weights: number[]) {
  const counts = weights.map(() => 0);
  const draw = async (seed: number) => {
    const { tokens } = await model.generate(prompt, {
      temperature: 1,
      ...options,
      seed,
      maxTokens: 1,
      ignoreEos: true,
    });
    counts[tokens[0] as number] = (counts[tokens[0] as number] as number) + 1;
  };
  await Promise.all(Array.from({ length: DRAWS }, (_, seed) => draw(seed)));
  const shares = normalised(weights);
  expect(counts.filter((count, token) => count > 0 && shares[token] === 0)).toEqual([]);
  const order = ranked(shares);
  for (const tokens of [...order.slice(0, 6).map((token) => [token]), order.slice(6)]) {
    const [count, share] = [counts, shares].map((row) => sum(tokens.map((t) => row[t] as number))) as [number, number];
    expect(Math.abs(count - DRAWS * share)).toBeLessThanOrEqual(4 * Math.sqrt(DRAWS * share * (1 - share)));
  }
}

// Shares of about 0.5, 0.2 and 0.1, and a long tail.
const peaked = Object.fromEntries([7.3, 6.4, 5.7].map((level, i) => [40 + i, level - (logits[40 + i] as number)]));
const shares = sharesOf(peaked);

describe("xtc", () => {
  test.each<{ logitBias: Record<number, number>; threshold: number; removed: number[] }>(expected.xtc)(
    "with a threshold of $threshold removes what mlx-lm removes",
    ({ logitBias, threshold, removed }) => {
      const kept = sharesOf(logitBias).map((share, token) => (removed.includes(token) ? 0 : share));
      const top = ranked(kept).slice(0, 5);
      expect(top).toContain(EOS);
      const weights = kept.map((share, token) => (top.includes(token) ? share : 0));
      return expectDraws({ logitBias, topK: 5, xtc: { probability: 1, threshold } }, weights);
    },
  );

  test("acts at its share of the steps, and before the temperature", () => {
    const cooled = shares.map((share) => share ** 2);
    const [whole, cut] = [normalised(cooled), normalised(cooled.with(40, 0).with(41, 0))];
    const mixed = whole.map((share, token) => 0.7 * share + 0.3 * (cut[token] as number));
    return expectDraws({ logitBias: peaked, temperature: 0.5, xtc: { probability: 0.3, threshold: 0.05 } }, mixed);
  });
});

describe("curve", () => {
  // ITU-R BT.2100, table 5.
  const oetf = (e: number) =>
    e <= 1 / 12 ? Math.sqrt(3 * e) : 0.17883277 * Math.log(12 * e - 0.28466892) + 0.55991073;

  test('"hlg" weighs a token by the square of the OETF, before the temperature', async () => {
    expect(shares[40]).toBeGreaterThan(0.4);
    const weights = shares.map((p) => oetf(p) ** 2);
    await expectDraws({ logitBias: peaked, curve: "hlg" }, weights);
    const cooled = weights.map((weight) => weight ** 2);
    await expectDraws({ logitBias: peaked, curve: "hlg", temperature: 0.5 }, cooled);
  });

  test("two points are a line, with a slope of 1 beyond them", () => {
    const line = (x: number) => (x < -4 ? x + 1 : x > -1 ? x - 1 : -3 + (x + 4) / 3);
    const weights = shares.map((p) => Math.exp(line(Math.log(p))));
    return expectDraws({ logitBias: peaked, curve: JSON.parse("[[-4, -3], [-1, -2]]") }, weights);
  });

  const at = (curve: Curve, x: number) => {
    const { from, values } = tableOf(curve);
    return values[Math.round((1 - x / from) * (values.length - 1))];
  };

  test("between points it is the Hermite cubic, with the mean of the secants as its slope", () => {
    // The slopes are 2, 1.25 and 0.5. Halfway, the cubic is (y0 + y1) / 2 + h (m0 - m1) / 8.
    const curve = JSON.parse("[[-8, -10], [-4, -2], [0, 0]]");
    expect([at(curve, -6), at(curve, -2)]).toEqual([-6 + 0.375, -1 + 0.375]);
  });

  test("it passes through any rising points, and never falls", () => {
    const { below } = seeded(1);
    for (let round = 0; round < 200; round++) {
      const points: [number, number][] = [[-32, -100]];
      for (let [x, y] = points[0] as [number, number]; x < -8; points.push([x, y])) {
        [x, y] = [x + 1 + below(8), y + ([0, 0.01, 1, 8][below(4)] as number)];
      }
      for (const [x, y] of points) expect(at(points, x)).toBeCloseTo(y, 4);
      const { values } = tableOf(points);
      expect(values.findIndex((value, i) => value < (values[i - 1] ?? -Infinity))).toBe(-1);
    }
  });
});
