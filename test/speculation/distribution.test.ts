import { expect, test } from "vitest";
import { checkpoint, lastLogits, logSoftmax, open, ranked } from "../model/support.js";
import { idsOf, nearCopy, totals } from "./support.js";

const DRAWS = 3000;
const TOP = 4;
const TEMPERATURE = 0.6;
/** Of chi-squared with 15 degrees of freedom, the point that is passed once in a thousand times. */
const LIMIT = 37.7;

type Chances = Map<number, number>;

function draw(chances: Chances, uniform: number): number {
  let left = uniform;
  for (const [token, chance] of chances) {
    left -= chance;
    if (left < 0) return token;
  }
  return [...chances.keys()].at(-1) as number;
}

test("sampled tokens keep the model's distribution, and a wrong rule does not", async () => {
  const folder = checkpoint("llama-f32");
  const source = nearCopy("llama-f32");
  const model = await open(folder, { threads: 1, draft: { source, depth: 2 } });
  const drafter = await open(source, { threads: 1 });
  const prompt = idsOf(12);
  const chancesAfter = async (tokens: number[]): Promise<Chances> => {
    const logits = await lastLogits(model.session(), [...prompt, ...tokens]);
    const best = ranked(logits).slice(0, TOP);
    const logs = logSoftmax(best.map((token) => (logits[token] as number) / TEMPERATURE));
    return new Map(best.map((token, i) => [token, Math.exp(logs[i] as number)]));
  };

  // The first token follows the prompt, and has no draft. Pairs of it and the second fill the table.
  const firsts = await chancesAfter([]);
  const seconds = new Map<number, Chances>();
  const guesses = new Map<number, number>();
  for (const first of firsts.keys()) {
    seconds.set(first, await chancesAfter([first]));
    guesses.set(first, ranked(await lastLogits(drafter.session(), [...prompt, first]))[0] as number);
  }
  const chiSquared = (pairs: number[][]) =>
    [...firsts].reduce((sum, [first, chance]) => {
      const cells = [...(seconds.get(first) as Chances)].map(([second, then]) => {
        const seen = pairs.filter(([a, b]) => a === first && b === second).length;
        return (seen - DRAWS * chance * then) ** 2 / (DRAWS * chance * then);
      });
      return cells.reduce((total, cell) => total + cell, sum);
    }, 0);

  const options = { temperature: TEMPERATURE, topK: TOP, maxTokens: 3, ignoreEos: true };
  const replies = [];
  for (let seed = 0; seed < DRAWS; seed++) replies.push(await model.generate(prompt, { ...options, seed }));
  const { drafted, accepted } = totals(replies);
  expect(drafted).toBe(DRAWS);
  expect(accepted / drafted).toBeGreaterThan(0.1);
  expect(accepted / drafted).toBeLessThan(0.9);
  expect(chiSquared(replies.map(({ tokens }) => [...tokens]))).toBeLessThan(LIMIT);

  // This one accepts a guess with its probability too, but then draws again without leaving the guess out.
  let state = 1;
  const uniform = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  const wrongly = Array.from({ length: DRAWS }, () => {
    const first = draw(firsts, uniform());
    const [chances, guess] = [seconds.get(first) as Chances, guesses.get(first) as number];
    return [first, uniform() < (chances.get(guess) ?? 0) ? guess : draw(chances, uniform())];
  });
  expect(chiSquared(wrongly)).toBeGreaterThan(2 * LIMIT);
}, 60_000);
