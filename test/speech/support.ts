import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, vi } from "vitest";
import { joinSamples } from "../../lib/audio/index.js";
import {
  type LoadOptions,
  loadTranscriber,
  type Samples,
  type Transcript,
  type TranscriptEvent,
} from "../../lib/index.js";
import { Window } from "../../lib/speech/whisper/window.js";
import { SPEECH_DATA } from "../audio/support.js";
import { ROOT } from "../support.js";

export const TINY = "openai/whisper-tiny";
export const RATE = 16_000;
/** Written by scripts/oracles/whisper_speech.py. */
export const REAL = JSON.parse(readFileSync(join(ROOT, "test/fixtures/speech/real.json"), "utf8"));
export const CLIPS = [0, 1, 2, 3, 4];

export const pathOf = (clip: number) => join(SPEECH_DATA, REAL.clips[clip].file);

export function speech(clip: number): Float32Array {
  const { buffer } = new Uint8Array(readFileSync(pathOf(clip)).subarray(-2 * REAL.clips[clip].samples));
  return Float32Array.from(new Int16Array(buffer), (sample) => sample / 32_768);
}

export const silence = (seconds: number) => new Float32Array(Math.round(seconds * RATE));
export const audioOf = (...pieces: Float32Array[]) =>
  ({ samples: joinSamples(pieces), sampleRate: RATE }) satisfies Samples;
/** The five clips, each followed by a pause. With 3 s, it is the references' long recording. */
export const allClips = (pause = 3) => audioOf(...CLIPS.flatMap((clip) => [speech(clip), silence(pause)]));

/** A transcriber for the running test. */
export async function open(source = TINY, options?: LoadOptions) {
  const transcriber = await loadTranscriber(source, options);
  onTestFinished(() => transcriber.dispose());
  return transcriber;
}

/** A transcriber for the whole file. */
export async function share(options?: LoadOptions) {
  const transcriber = await loadTranscriber(TINY, options);
  afterAll(() => transcriber.dispose());
  return transcriber;
}

/** Watches the model's work until the test ends. */
export function spyOnWindows() {
  onTestFinished(() => void vi.restoreAllMocks());
  const held = new Set<Window>();
  const { encode, release } = Window.prototype;
  const spies = {
    held,
    mostHeld: 0,
    decode: vi.spyOn(Window.prototype, "decode"),
    encode: vi.spyOn(Window.prototype, "encode").mockImplementation(async function (this: Window, positions) {
      await encode.call(this, positions);
      spies.mostHeld = Math.max(spies.mostHeld, held.add(this).size);
    }),
  };
  vi.spyOn(Window.prototype, "release").mockImplementation(function (this: Window) {
    held.delete(this);
    release.call(this);
  });
  return spies;
}

export async function collect(stream: AsyncIterable<TranscriptEvent>, onEvent?: (event: TranscriptEvent) => void) {
  const events: TranscriptEvent[] = [];
  for await (const event of stream) {
    events.push(event);
    onEvent?.(event);
  }
  const last = events.at(-1);
  if (last?.type !== "finish") throw new Error("The stream ended without a finish event.");
  expect(events.flatMap((event) => (event.type === "segment" ? event.segment : []))).toEqual(last.transcript.segments);
  return { events, transcript: last.transcript };
}

/** Times never go back nor pass the end, and words and segments add up to the text. */
export function expectSound({ text, segments, duration }: Transcript): void {
  const inner = segments.flatMap(({ start, end, words = [] }) => [
    start,
    ...words.flatMap((w) => [w.start, w.end]),
    end,
  ]);
  const times = [0, ...inner, duration];
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(
    segments
      .map((segment) => segment.text)
      .join("")
      .trim(),
  ).toBe(text);
  for (const { words, text } of segments) if (words) expect(words.map((word) => word.text).join("")).toBe(text);
}

export function wordErrorRate(text: string, truth: string): number {
  const [got, wanted] = [text, truth].map(
    (words) =>
      words
        .toLowerCase()
        .replaceAll("mr.", "mister")
        .match(/[a-z']+/g) ?? [],
  ) as [string[], string[]];
  let row = Array.from({ length: got.length + 1 }, (_, i) => i);
  for (const [i, word] of wanted.entries()) {
    const next = [i + 1];
    for (const [j, other] of got.entries())
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(word !== other)));
    row = next;
  }
  return row[got.length] / wanted.length;
}
