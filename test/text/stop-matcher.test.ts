import { expect, test } from "vitest";
import { StopMatcher } from "../../lib/text/index.js";
import { seeded } from "../support.js";

function run(stops: string[], chunks: string[]) {
  const matcher = new StopMatcher(stops);
  const results = chunks.map((chunk) => matcher.push(chunk));
  return { sent: [...results.map(({ text }) => text), matcher.end()], stopped: results.some(({ stopped }) => stopped) };
}

test("the start of a stop string is held, then dropped on a match and released on a miss or at the end", () => {
  const chunks = ["3, ", "4", ", ", "5", ", 4"];
  expect(run(["4, 5"], chunks)).toEqual({ sent: ["3, ", "", "", "", "", ""], stopped: true });
  expect(run(["4, x"], chunks)).toEqual({ sent: ["3, ", "", "", "4, 5", ", ", "4"], stopped: false });
});

test("any chunking stops where a search of ever longer prefixes does, and splits no surrogate pair", () => {
  const random = seeded(3);
  const letters = ["a", "a", "b", "😀", "😁"];
  for (let round = 0; round < 2000; round++) {
    const stops = Array.from({ length: random.below(4) }, () => random.text(letters, 1 + random.below(5)));
    const text = random.text(letters, 20);
    const chunks = [];
    for (let at = 0; at < text.length; at += chunks.at(-1)?.length ?? 0) {
      chunks.push(text.slice(at, at + random.below(5)));
    }
    const prefixes = Array.from({ length: text.length + 1 }, (_, length) => text.slice(0, length));
    const first = prefixes.find((prefix) => stops.some((stop) => prefix.includes(stop)));
    const starts = stops.map((stop) => first?.indexOf(stop) ?? -1).filter((start) => start >= 0);

    const { sent, stopped } = run(stops, chunks);
    expect([sent.join(""), stopped]).toEqual([text.slice(0, Math.min(...starts)), first !== undefined]);
    expect(sent.join("|")).not.toMatch(/\p{Surrogate}/u);
  }
});

test("half of a surrogate pair matches nothing", () => {
  expect(run(["\ude00"], ["😀"])).toEqual({ sent: ["😀", ""], stopped: false });
});
