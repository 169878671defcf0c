import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { ROOT } from "../support.js";
import {
  decode,
  encoded,
  ffmpeg,
  floats,
  hidePrograms,
  open,
  piped,
  referenceSamples,
  run,
  SPEECH,
  SPEECH_LENGTH,
  same,
  save,
  signalToNoise,
  sox,
} from "./files.js";
import { needs } from "./support.js";

needs("ffmpeg", "sox", "pocketsphinx-testdata");
beforeEach(hidePrograms);

/** ffmpeg's decoder and then our resampler, which has its own tests. */
const reference = (path: string, sampleRate: number, channels: number, options?: string) =>
  decode({ samples: referenceSamples(path, options), sampleRate, channels });

/** Channels that differ, and noise in the low bits. */
const WIDE = "-af pan=stereo|c0=c0|c1=0.6*c0,adelay=0|1";

test.each([
  ["stereo.mp3", 44_100, 2, "-b:a 320k"],
  ["variable.mp3", 48_000, 1, "-q:a 4"],
  ["mpeg2.mp3", 22_050, 2, ""],
  ["telephone.mp3", 8000, 1, "-id3v2_version 3 -write_id3v1 1 -metadata title=x"],
  ["stereo.ogg", 44_100, 2, ""],
  ["six.ogg", 32_000, 6, ""],
  ["mono.opus", 48_000, 1, "-b:a 12k -application voip"],
  ["large.opus", 48_000, 2, "-b:a 510k -frame_duration 120"],
  ["six.opus", 48_000, 6, ""],
  ["opus.webm", 48_000, 2, ""],
])("%s gives ffmpeg's samples, with the original's length and timing", async (name, rate, channels, options) => {
  const path = ffmpeg(name, `-ar ${rate} -ac ${channels} ${options}`);
  const actual = await decode(path);
  // Each of the two changes of rate rounds up.
  expect(actual.length).toBe(Math.ceil((Math.ceil((SPEECH_LENGTH * rate) / 16_000) * 16_000) / rate));
  const expected = await reference(path, rate, channels, /opus/.test(name) ? "-c:a libopus" : "");
  expect(signalToNoise(actual, expected)).toBeGreaterThan(55);
});

test.each([
  ["fixed predictors", "-compression_level 0"],
  ["order 32", "-lpc_type levinson -min_prediction_order 32 -max_prediction_order 32"],
  ["left and side", "-ch_mode left_side"],
  ["side and right", "-ch_mode right_side -sample_fmt s16"],
  ["mid and side, in odd blocks", "-ch_mode mid_side -frame_size 1001"],
])("FLAC with %s is lossless", async (_, options) => {
  const path = ffmpeg("lossless.flac", `${WIDE} -sample_fmt s32 ${options}`);
  expect(same(await decode(path), await reference(path, 16_000, 2))).toBe(true);
});

test.each([
  ["wasted bits", 16_000, 1, "-b 24", ""],
  ["8 bits and silence", 16_000, 1, "-D -b 8", "pad 1 1"],
  ["noise that does not compress", 12_345, 3, "", "synth whitenoise"],
])("libFLAC's file with %s is lossless", async (_, rate, channels, format, effects) => {
  const path = sox("libflac.flac", `-r ${rate} -c ${channels} ${format}`, effects);
  const samples = floats(run("sox", [path, "-t", "f32", "-"]));
  expect(same(await decode(path), await decode({ samples, sampleRate: rate, channels }))).toBe(true);
});

test("Vorbis in WebM gives ffmpeg's samples", async () => {
  const path = ffmpeg("vorbis.webm", "-c:a libvorbis");
  const [actual, expected] = [await decode(path), referenceSamples(path)];
  expect(Math.abs(actual.length - SPEECH_LENGTH)).toBeLessThan(1024);
  expect(signalToNoise(actual, expected)).toBeGreaterThan(100);
});

test.each([
  ["flac", "-f flac"],
  ["mp3", "-f mp3"],
  ["webm", "-f webm -live 1 -cluster_time_limit 500"],
])("%s that states no length is read to its end, with an estimate on the way", async (name, options) => {
  const bytes = piped(options);
  const stream = open(bytes);
  let length = 0;
  for await (const { length: more } of stream.chunks) {
    length += more;
    expect(stream.totalSeconds).toBeGreaterThanOrEqual(Math.max(length / 16_000, 2.4));
    expect(stream.totalSeconds).toBeLessThan(3.6);
  }
  expect(length).toBe(referenceSamples(save(`piped.${name}`, bytes)).length / (name === "webm" ? 3 : 1));
  expect(stream.totalSeconds).toBe(length / 16_000);
});

test("a recording from Chromium's MediaRecorder is read whole, and so are its first chunks", async () => {
  // Three seconds of a tone, delivered in chunks of 2406, 1939 and 1867 bytes.
  const path = join(ROOT, "test/audio/media-recorder.webm");
  const whole = await decode(path);
  expect(whole.length).toBe(48_000);
  expect(signalToNoise(whole, await reference(path, 48_000, 2, "-c:a libopus"))).toBeGreaterThan(55);
  const bytes = readFileSync(path);
  expect((await decode(new Blob([bytes.subarray(0, 2406), bytes.subarray(2406, 4345)]))).length).toBe(31_680);
  await expect(decode(bytes.subarray(2406))).rejects.toThrow("chunks must be joined from the first");
});

test("a WebM video's sound keeps its place when it starts late", async () => {
  const path = ffmpeg("late.webm", "-c:v libvpx", [
    ..."-f lavfi -i color=s=16x16:d=5:r=5 -itsoffset 2 -i".split(" "),
    SPEECH,
  ]);
  const samples = await decode(path);
  expect(samples.subarray(0, 31_000).some(Boolean)).toBe(false);
  expect(Math.abs(samples.length - 32_000 - SPEECH_LENGTH)).toBeLessThan(160);
});

test.each(["mp3", "flac"])("%s behind an ID3 tag with 6 MB of cover art gives the same samples", async (extension) => {
  const plain = encoded(`plain.${extension}`);
  // The picture holds what looks like audio, too.
  const picture = Buffer.alloc(3 * 2 ** 21, plain);
  const tag = Buffer.concat([Buffer.from("ID3\x03\0\0\x03\0\0\0"), picture]);
  expect(same(await decode(Buffer.concat([tag, plain])), await decode(plain))).toBe(true);
});

test.each([
  ["a.mp3", "b.mp3", 0.15],
  ["a.ogg", "b.opus", 0],
  ["a.webm", "b.webm", 0],
])("%s and %s, joined, are both read", async (first, second, slack) => {
  const bytes = Buffer.concat([encoded(first), encoded(second, "-ar 48000 -ac 2")]);
  expect(Math.abs((await decode(bytes)).length - 2 * SPEECH_LENGTH)).toBeLessThanOrEqual(slack * 16_000);
});

test("the content decides the format, whatever the name", async () => {
  expect(same(await decode(save("really-flac.mp3", encoded("a.flac"))), await decode(SPEECH))).toBe(true);
});
