import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { detectSpeech, type Transcript } from "../../lib/index.js";
import { needs } from "../audio/support.js";
import { failure } from "../support.js";
import {
  allClips,
  audioOf,
  CLIPS,
  expectSound,
  open,
  pathOf,
  REAL,
  share,
  silence,
  speech,
  spyOnWindows,
  TINY,
  wordErrorRate,
} from "./support.js";

needs("pocketsphinx-testdata", "espeak-ng");
const tiny = await share();
const PLAIN = { vad: false, language: "en" };

const segmentsOf = ({ segments }: Transcript) => segments.map(({ start, end, text }) => ({ start, end, text }));
const wordsOf = ({ segments }: Transcript) => segments.flatMap(({ words }) => words ?? []);

function expectSameWords(actual: Transcript, expected: Transcript) {
  const within = (time: number) => expect.toSatisfy((other) => Math.abs(other - time) <= 0.1 + 1e-9, `near ${time}`);
  const wanted = wordsOf(expected).map(({ start, end, text }) => ({ start: within(start), end: within(end), text }));
  expect(wordsOf(actual)).toMatchObject(wanted);
}

test.each(CLIPS)("greedy tokens are transformers', from one pass (clip %i)", async (clip) => {
  const { encode, decode } = spyOnWindows();
  const { transformers, samples } = REAL.clips[clip];
  const transcript = await tiny.transcribe(pathOf(clip), { vad: false });
  expect(transcript).toEqual({
    text: transformers.text.trim(),
    language: "en",
    duration: samples / 16_000,
    segments: [{ start: 0, end: (transformers.tokens.at(-1) - 50_364) / 50, text: transformers.text }],
  });
  expect(encode).toHaveBeenCalledOnce();
  expect(decode.mock.settledResults.map(({ value }) => [...value.tokens])).toEqual([transformers.tokens]);
});

test("an English-only model gives transformers' text, and refuses what it cannot do", async () => {
  const english = await open(`${TINY}.en`);
  expect(english.info).toMatchObject({ languages: ["en"], translates: false });
  const { text, language } = await english.transcribe(pathOf(0), { vad: false, words: true });
  expect({ text, language }).toEqual({ text: REAL.clips[0].transformersEn.text.trim(), language: "en" });
  await expect(english.transcribe(pathOf(0), { language: "fr" })).rejects.toMatchObject(
    failure("UNSUPPORTED", "only English"),
  );
  await expect(english.transcribe(pathOf(0), { task: "translate" })).rejects.toMatchObject(
    failure("UNSUPPORTED", "translate"),
  );
});

// A short window is padded with silence here and in transformers, and with a spectrogram of zeros in openai-whisper. So only
// the first window, whose text is the first three segments, has the same input on both sides.
describe("a recording of two windows is as openai-whisper has it", () => {
  test.each([
    ["greedy", {}],
    ["beam5", { beams: 5 }],
    ["prompted", { prompt: REAL.initialPrompt }],
  ])("%s", async (key, options) => {
    const transcript = await tiny.transcribe(allClips(), { ...PLAIN, ...options });
    expect(transcript.text).toBe(REAL.long[key].text.trim());
    expect(segmentsOf(transcript).slice(0, 3)).toEqual(segmentsOf(REAL.long[key]).slice(0, 3));
  });

  test("word times", async () => {
    const transcript = await tiny.transcribe(allClips(), { ...PLAIN, words: true });
    expectSound(transcript);
    expectSameWords(transcript, REAL.long.words);
    const probabilities = ({ segments }: Transcript) => segments[0].words?.map(({ probability }) => probability) ?? [];
    expect(probabilities(transcript)).toEqual(probabilities(REAL.long.words).map((p) => expect.closeTo(p, 2)));
  });
});

test.each(CLIPS)("word times with VAD are openai-whisper's (clip %i)", async (clip) => {
  expectSameWords(await tiny.transcribe(pathOf(clip), { words: true }), REAL.clips[clip].words);
});

test("at 8 bits, the word error rate is within half a point of faster-whisper's", async () => {
  const quantized = await open(TINY, { quantize: 8 });
  const recordings = [...REAL.clips, REAL.long];
  const ours = await Promise.all([...CLIPS.map(pathOf), allClips()].map((audio) => quantized.transcribe(audio)));
  const rate = (transcripts: Transcript[]) =>
    wordErrorRate(transcripts.map(({ text }) => text).join(" "), recordings.map(({ truth }) => truth).join(" "));
  expect(rate(ours)).toBeLessThanOrEqual(rate(recordings.map(({ fasterWhisper }) => fasterWhisper)) + 0.005);
});

describe("French", () => {
  const [{ voice, text, transcribed, translated }] = REAL.foreign;
  const spoken = () => {
    const input = execFileSync("espeak-ng", ["-v", voice, "-s", "140", "--stdout", text]);
    const pcm = execFileSync("ffmpeg", ["-v", "error", "-i", "-", "-ar", "16000", "-f", "s16le", "-"], { input });
    return Float32Array.from(new Int16Array(new Uint8Array(pcm).buffer), (sample) => sample / 32_768);
  };
  needs("ffmpeg");

  test("is detected, transcribed and translated as by openai-whisper", async () => {
    const audio = audioOf(spoken());
    expect(await tiny.transcribe(audio, { vad: false })).toMatchObject({
      language: "fr",
      text: transcribed.text.trim(),
    });
    const english = await tiny.transcribe(audio, { vad: false, language: "French", task: "translate" });
    expect(english).toMatchObject({ language: "fr", text: translated.text.trim() });
  });

  test("is detected after a silent window", async () => {
    expect(await tiny.transcribe(audioOf(silence(40), spoken()))).toMatchObject({ language: "fr" });
  });
});

test("detectSpeech gives Silero's spans, and obeys its threshold", async () => {
  const near = ({ start, end }) => ({ start: expect.closeTo(start, 3), end: expect.closeTo(end, 3) });
  expect(await detectSpeech(allClips())).toEqual(REAL.long.speech.map(near));
  expect(await detectSpeech(audioOf(speech(1), silence(1)), { threshold: 0 })).toEqual([{ start: 0, end: 3.99 }]);
  expect(await detectSpeech(audioOf(silence(2)))).toEqual([]);
});
