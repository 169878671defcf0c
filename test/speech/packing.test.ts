import { describe, expect, test } from "vitest";
import type { Clip } from "../../lib/speech/vad/clip.js";
import { FRAME_SAMPLES, FRAME_SECONDS, type Frame } from "../../lib/speech/vad/frames.js";
import { Packer } from "../../lib/speech/vad/packer.js";
import { seeded } from "../support.js";

const CAPACITY = 937;

/** Runs of speech and silence in turn, in frames. A frame's first sample is its number. */
function framesFrom(runs: number[]): Frame[] {
  const chances = runs.flatMap((length, i) => Array<number>(length).fill(i % 2 ? 0.01 : 0.9));
  return chances.map((chance, i) => {
    const samples = new Float32Array(FRAME_SAMPLES);
    samples[0] = i;
    return { start: i * FRAME_SAMPLES, samples, chance };
  });
}

function pack(frames: Frame[]): Clip[] {
  const packer = new Packer(CAPACITY, 2);
  return [...frames.flatMap((frame) => packer.push(frame)), ...packer.end()];
}

const numbersIn = ({ samples }: Clip) =>
  Array.from({ length: samples.length / FRAME_SAMPLES }, (_, i) => samples[i * FRAME_SAMPLES] as number);

test.each([1, 2, 3, 4, 5, 6, 7, 8])("speech is kept once, in order, padded, and mapped back (seed %i)", (seed) => {
  const { below } = seeded(seed);
  const runs = Array.from({ length: 40 }, (_, i) =>
    i % 2 ? 1 + below([10, 80, 600][below(3)] as number) : 5 + below(below(5) ? 150 : 1500),
  );
  const frames = framesFrom([0, below(200), ...runs]);
  const clips = pack(frames);
  const kept = clips.flatMap(numbersIn);
  expect(kept.every((number, i) => i === 0 || number > (kept[i - 1] as number))).toBe(true);

  const keptSet = new Set(kept);
  const speechNear = (at: number, reach: number) =>
    frames.slice(Math.max(0, at - reach), at + reach + 1).some(({ chance }) => chance > 0.5);
  expect([...frames.keys()].filter((i) => (keptSet.has(i) ? !speechNear(i, 35) : speechNear(i, 12)))).toEqual([]);

  for (const clip of clips) {
    const numbers = numbersIn(clip);
    expect(numbers.length).toBeLessThanOrEqual(CAPACITY);
    if (clip !== clips.at(-1)) expect(numbers.length).toBeGreaterThan(CAPACITY / 2);
    const misplaced = numbers.filter((number, i) => {
      const [placed] = clip.place({ start: i * FRAME_SECONDS, end: (i + 1) * FRAME_SECONDS, text: "" });
      return speechNear(number, 0) && Math.abs((placed?.start as number) - number * FRAME_SECONDS) > 1e-6;
    });
    expect(misplaced).toEqual([]);
  }
});

test("silence and a click give no clip", () => {
  expect(pack(framesFrom([0, 3000]))).toEqual([]);
  expect(pack(framesFrom([0, 100, 1, 100]))).toEqual([]);
});

describe("a full window is cut", () => {
  test("in its last clear pause, and not in a later gap", () => {
    expect(numbersIn(pack(framesFrom([500, 40, 200, 20, 100, 3, 400]))[0] as Clip)).toHaveLength(750);
  });

  test("where it is quietest, if there is no pause", () => {
    const frames = framesFrom([1200]);
    for (const [i, frame] of frames.entries()) frame.samples.fill(i >= 698 && i < 702 ? 0.01 : 0.3);
    expect(pack(frames).map(({ samples }) => samples.length / FRAME_SAMPLES)).toEqual([700, 500]);
  });
});

describe("beside a removed minute", () => {
  // Speech from 0 to 3.2 s and from 64 s. In the clip they meet at 3.616 s, and the second starts at 4.032 s.
  const clip = pack(framesFrom([100, 1900, 100]))[0] as Clip;
  const near = (start: number, end: number) => ({ start: expect.closeTo(start, 3), end: expect.closeTo(end, 3) });

  test("a segment that reaches into the other side's padding stays on its own side", () => {
    expect(clip.straddles({ start: 0, end: 4 })).toBe(false);
    expect(clip.place({ start: 0, end: 4, text: "" })).toMatchObject([near(0, 3.616)]);
    expect(clip.place({ start: 3.3, end: 7.032, text: "" })).toMatchObject([near(63.584, 67)]);
  });

  test("a segment with speech on both sides is split by its words", () => {
    const word = (start: number, end: number, text: string) => ({ start, end, text, probability: 1 });
    const segment = {
      start: 2,
      end: 5.032,
      text: " a b c",
      words: [word(2, 3.1, " a"), word(3.1, 4.5, " b"), word(4.5, 5.032, " c")],
    };
    expect(clip.straddles(segment)).toBe(true);
    expect(clip.place(segment)).toMatchObject([
      { ...near(2, 3.1), text: " a" },
      { ...near(63.584, 65), text: " b c" },
    ]);
  });
});
