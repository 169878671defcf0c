import { setTimeout } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import type { TranscriptEvent } from "../../lib/index.js";
import { needs } from "../audio/support.js";
import { failure } from "../support.js";
import {
  allClips,
  audioOf,
  collect,
  expectSound,
  RATE,
  REAL,
  share,
  silence,
  speech,
  spyOnWindows,
  wordErrorRate,
} from "./support.js";

needs("pocketsphinx-testdata");
const tiny = await share({ quantize: 8 });

/** Gives 100 ms at a time, `speed` times as fast as it was spoken, and then waits for `end`. */
function microphone({ samples }: { samples: Float32Array }, speed = Infinity, end?: () => Promise<unknown>) {
  const state = { seconds: 0, closed: false };
  async function* chunks() {
    const began = performance.now();
    try {
      for (let at = 0; at < samples.length; at += RATE / 10) {
        const early = (1000 * at) / RATE / speed - (performance.now() - began);
        if (early > 0) await setTimeout(early);
        state.seconds = at / RATE;
        yield samples.subarray(at, at + RATE / 10);
      }
      await end?.();
    } finally {
      state.closed = true;
    }
  }
  return { state, live: { chunks: chunks(), sampleRate: RATE } };
}

const partialsOf = (events: TranscriptEvent[]) =>
  events.flatMap((event) => (event.type === "partial" ? event.text : []));

test("partial text grows, a pause settles a segment, and the end flushes", async () => {
  const { promise: settled, resolve } = withResolvers();
  const first = microphone(audioOf(speech(1), silence(1)), 1, () => settled).live.chunks;
  async function* chunks() {
    yield* first;
    yield speech(4);
  }
  const stream = tiny.stream({ chunks: chunks(), sampleRate: RATE }, { words: true });
  const { events, transcript } = await collect(stream, ({ type }) => type === "segment" && resolve());
  expectSound(transcript);
  expect(
    partialsOf(
      events.slice(
        0,
        events.findIndex(({ type }) => type === "segment"),
      ),
    ).at(-1),
  ).toMatch(/^ He was/);
  expect(transcript).toMatchObject({ language: "en", duration: 7.28 });
  expect(transcript.segments).toMatchObject([
    { text: expect.stringMatching(/young man\.?$/), words: expect.any(Array) },
    { text: expect.stringMatching(/himself\.?$/), start: expect.toSatisfy((start) => start > 3.5 && start < 4.3) },
  ]);
});

function withResolvers() {
  let resolve = () => {};
  const promise = new Promise<void>((done) => {
    resolve = done;
  });
  return { promise, resolve };
}

test.each([true, false])("input faster than the model builds no backlog of partials (vad: %s)", async (vad) => {
  const { encode, decode, held } = spyOnWindows();
  const { samples } = allClips(1);
  const options = { vad, beams: 2, prompt: "A novel." };
  const { events, transcript } = await collect(tiny.stream(microphone(audioOf(samples, speech(0))).live, options));
  expectSound(transcript);
  expect(wordErrorRate(transcript.text, `${REAL.long.truth} ${REAL.clips[0].truth}`)).toBeLessThan(0.12);
  expect(partialsOf(events).length).toBeLessThan(5);
  expect(encode.mock.calls.length).toBeLessThan(9);
  expect(decode.mock.calls.every(([context]) => context.length === 3)).toBe(true);
  expect(decode.mock.lastCall?.[2].width).toBe(2);
  expect(held.size).toBe(0);
});

test("the source is read only so far ahead, and is closed when the loop is left", async () => {
  const { samples } = allClips(1);
  const { live, state } = microphone(audioOf(...Array(10).fill(samples)));
  for await (const event of tiny.stream(live)) if (event.type === "segment") break;
  await vi.waitFor(() => expect(state.closed).toBe(true));
  expect(state.seconds).toBeLessThan(120);
});

test("an abort does not wait for a silent source", async () => {
  const { live } = microphone(audioOf(silence(0.1)), Infinity, () => new Promise(() => {}));
  await expect(collect(tiny.stream(live, { signal: AbortSignal.timeout(50) }))).rejects.toMatchObject({
    name: "TimeoutError",
  });
});

test("an error from the source or from onProgress ends the stream and the source", async () => {
  const error = new Error("mine");
  const unplugged = microphone(audioOf(silence(1)), Infinity, () => Promise.reject(error));
  await expect(collect(tiny.stream(unplugged.live))).rejects.toBe(error);
  const { live, state } = microphone(audioOf(silence(60)), 1);
  const onProgress = () => {
    throw error;
  };
  await expect(collect(tiny.stream(live, { onProgress }))).rejects.toBe(error);
  await vi.waitFor(() => expect(state.closed).toBe(true));
});

test("transcribe refuses live input", async () => {
  const { live } = microphone(audioOf(silence(1)));
  await expect(tiny.transcribe(live as never)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "stream"));
});
