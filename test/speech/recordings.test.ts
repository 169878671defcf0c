import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { needs } from "../audio/support.js";
import { newFolder } from "../model/support.js";
import { failure, seeded } from "../support.js";
import {
  allClips,
  audioOf,
  CLIPS,
  collect,
  expectSound,
  pathOf,
  REAL,
  share,
  silence,
  speech,
  spyOnWindows,
  wordErrorRate,
} from "./support.js";

needs("pocketsphinx-testdata", "ffmpeg", "espeak-ng");
const tiny = await share({ quantize: 8 });
const SAID = "He was not an ill-disposed young man.";

function convert(name: string, ...args: string[]): string {
  const path = join(newFolder(), name);
  execFileSync("ffmpeg", ["-v", "error", "-i", pathOf(1), ...args, path]);
  return path;
}

describe("files as people have them give the same words", () => {
  const sized = (byte: number) => readFileSync(pathOf(1)).fill(byte, 4, 8).fill(byte, 40, 44);
  test.each([
    ["a WAV whose sizes are all ones", () => sized(0xff)],
    ["a WAV whose sizes are zero", () => sized(0)],
    ["an extensible 24-bit WAV", () => convert("a.wav", "-c:a", "pcm_s24le")],
    ["32-bit integers at 48 kHz", () => convert("a.wav", "-c:a", "pcm_s32le", "-ar", "48000")],
    ["32-bit floats at 48 kHz", () => convert("a.wav", "-c:a", "pcm_f32le", "-ar", "48000", "-ac", "2")],
    ["a WebM with no duration", () => new Blob([readFileSync(convert("a.webm", "-c:a", "libopus", "-live", "1"))])],
    ["an M4A with its index last, as a path", () => convert("a.m4a")],
    ["an M4A with its index last, as bytes", () => readFileSync(convert("a.m4a"))],
  ])("%s", async (_, make) => {
    const { text, duration } = await tiny.transcribe(make());
    expect(wordErrorRate(text, SAID)).toBe(0);
    expect(Math.abs(duration - 2.99)).toBeLessThan(0.1);
  });

  test("a damaged file is an error, and not an empty transcript", async () => {
    const cut = readFileSync(convert("a.m4a")).subarray(0, 5000);
    await expect(tiny.transcribe(cut)).rejects.toMatchObject(failure("INVALID_MEDIA", ""));
  });
});

test("silence and faint noise give no text and cost no window, but real thanks are kept", async () => {
  const { encode } = spyOnWindows();
  const { below } = seeded(1);
  for (const samples of [silence(5), silence(5).map(() => (below(2001) - 1000) / 1e5), silence(0.001)]) {
    const duration = samples.length / 16_000;
    expect(await tiny.transcribe(audioOf(samples))).toEqual({ text: "", language: "und", duration, segments: [] });
  }
  expect(encode).not.toHaveBeenCalled();
  const thanks = execFileSync("espeak-ng", ["-s", "140", "--stdout", "Thank you for watching."]);
  expect((await tiny.transcribe(thanks, { language: "en" })).text).toMatch(/^thank you/i);
});

test.each([true, false])("the words of 35 s of unbroken speech stay in order and inside it (vad: %s)", async (vad) => {
  const { samples, sampleRate } = audioOf(...[...CLIPS, 0, 2].map(speech));
  const transcript = await tiny.transcribe(
    { samples: samples.subarray(0, 35 * sampleRate), sampleRate },
    { vad, words: true },
  );
  expectSound(transcript);
  const late = transcript.segments.flatMap(({ words = [] }) => words).filter(({ start }) => start > 30);
  expect(new Set(late.map(({ start }) => start)).size).toBeGreaterThan(8);
});

test.each([true, false])("speech a minute apart shares a window and keeps its times (words: %s)", async (words) => {
  const { encode } = spyOnWindows();
  // The first is cut in mid-sentence, so that the model runs it into the second.
  const pieces = [speech(3).subarray(0, 40_000), speech(3).subarray(40_000), speech(1)];
  const transcript = await tiny.transcribe(audioOf(...pieces.flatMap((piece) => [silence(60), piece])), { words });
  expectSound(transcript);
  expect(encode).toHaveBeenCalledOnce();
  const near = (time: number) => expect.toSatisfy((other) => Math.abs(other - time) < 0.7, `near ${time}`);
  expect(transcript.segments).toMatchObject([
    { start: near(60), end: near(62.5), text: expect.stringMatching(/woman,?$/) },
    { start: near(122.5), end: near(126), text: expect.stringMatching(/^ he might/i) },
    { start: near(186), end: near(189), text: ` ${SAID}` },
  ]);
  expect(transcript.segments.map((segment) => "words" in segment)).toEqual([words, words, words]);
});

test("a long recording streams its segments and progress, and loses nothing at the windows' ends", async () => {
  const spies = spyOnWindows();
  const { samples } = allClips(0.5);
  const progress: number[] = [];
  const stream = tiny.stream(audioOf(...Array(4).fill(samples)), {
    onProgress: ({ seconds }) => progress.push(seconds),
  });
  let progressAtFirst: number | undefined;
  const { transcript } = await collect(stream, () => {
    progressAtFirst ??= progress.at(-1) ?? 0;
  });
  expectSound(transcript);
  expect(wordErrorRate(transcript.text, `${REAL.long.truth} `.repeat(4))).toBeLessThan(0.1);
  expect(progressAtFirst).toBeLessThan(transcript.duration);
  expect(progress).toEqual(progress.toSorted((a, b) => a - b));
  expect(progress.at(-1)).toBe(transcript.duration);
  expect(spies.encode.mock.calls.length).toBeLessThanOrEqual(5);
  expect(spies.held.size).toBe(0);
});

test("fitWindow encodes less, once, and hears the same", async () => {
  const { encode } = spyOnWindows();
  const { text } = await tiny.transcribe(pathOf(1), { fitWindow: true });
  expect(wordErrorRate(text, SAID)).toBe(0);
  expect(encode.mock.calls).toEqual([[expect.toSatisfy((positions) => positions <= 750)]]);
});
