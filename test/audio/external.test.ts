import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { failure } from "../support.js";
import {
  decode,
  encoded,
  ffmpeg,
  folder,
  hidePrograms,
  open,
  referenceSamples,
  SPEECH,
  SPEECH_LENGTH,
  same,
  save,
  setEnv,
  signalToNoise,
  sox,
} from "./files.js";
import { needs } from "./support.js";

needs("ffmpeg", "sox", "pocketsphinx-testdata");

const PICTURE = "-f lavfi -i color=s=16x16:d=5:r=5".split(" ");
const refused = (audio: unknown, message: RegExp | string, code = "INVALID_MEDIA") =>
  expect(decode(audio)).rejects.toMatchObject(failure(code, message));

function ownTemporaryFolder(): string {
  const path = mkdtempSync(join(folder, "tmp-"));
  setEnv("TMPDIR", path);
  return path;
}

test("40 seconds of m4a with the index last give the same as a path, bytes and a Blob, and leave no file", async () => {
  const path = ffmpeg("long.m4a", "-t 40 -c:a alac", ["-stream_loop", "13", "-i", SPEECH]);
  const bytes = readFileSync(path);
  expect(bytes.lastIndexOf("moov")).toBeGreaterThan(bytes.indexOf("mdat"));
  const temporary = ownTemporaryFolder();
  const expected = referenceSamples(path);
  expect(expected.length).toBe(640_000);
  for (const audio of [path, bytes, new Blob([bytes])]) expect(same(await decode(audio), expected)).toBe(true);
  expect(readdirSync(temporary)).toEqual([]);
});

test.each([
  ["AAC", () => ffmpeg("a.m4a", "-ar 44100 -ac 2")],
  ["AIFF", () => sox("a.aiff", "-r 48000")],
  ["ADPCM in WAV", () => sox("adpcm.wav", "-e ima-adpcm")],
  ["GSM in WAV", () => sox("gsm.wav", "-r 8000 -e gsm")],
  ["FLAC in Ogg", () => ffmpeg("flac.oga", "-c:a flac")],
  ["ALAC in Matroska", () => ffmpeg("alac.mka", "-c:a alac")],
  ["stereo that cancels", () => sox("cancel.aiff", "", "remix 1 1v-1")],
])("%s goes through ffmpeg", async (_, make) => {
  const samples = await decode(make());
  expect(Math.abs(samples.length - SPEECH_LENGTH)).toBeLessThan(700);
  // An offset of a millisecond would bring this under zero.
  expect(signalToNoise(samples, await decode(SPEECH))).toBeGreaterThan(7);
});

test("a video's sound keeps its place when it starts late", async () => {
  const samples = await decode(
    ffmpeg("late.mkv", "-c:v mpeg4 -c:a alac", [...PICTURE, "-itsoffset", "2", "-i", SPEECH]),
  );
  expect(samples.length).toBe(32_000 + SPEECH_LENGTH);
  expect(same(samples.subarray(-40_000), (await decode(SPEECH)).subarray(-40_000))).toBe(true);
});

test("a change of channels on the way adds no time", async () => {
  const samples = await decode(Buffer.concat([encoded("mono.aac"), encoded("stereo.aac", "-ac 2")]));
  expect(Math.abs(samples.length - 2 * SPEECH_LENGTH)).toBeLessThan(4096);
});

test("a file's name stays text", async () => {
  const bytes = encoded("a.m4a");
  const expected = await decode(bytes);
  for (const name of ["-i", "concat:a|b.m3u8", "$(true) 'é' %03d.png"]) {
    expect(same(await decode(save(name, bytes)), expected), name).toBe(true);
  }
});

test.each([
  ["list.ffconcat", "ffconcat version 1.0\nfile part.aac\n"],
  ["list.m3u8", `#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n${folder}/part.aac\n#EXT-X-ENDLIST\n`],
])("%s is not followed to another file", async (name, text) => {
  ffmpeg("part.aac");
  await refused(save(name, text), "not on whitelist");
});

test.each([
  ["last.m4a", ""],
  ["first.m4a", "-movflags faststart"],
  ["a.aiff", ""],
  ["a.avi", ""],
  ["a.mka", "-c:a aac"],
])("%s is refused when it is cut off", async (name, options) => {
  const bytes = encoded(name, options);
  await refused(bytes.subarray(0, Math.floor(bytes.length * 0.6)), /is cut off|is damaged/);
});

test("a video without sound, and a file that is not media, are refused", async () => {
  await refused(ffmpeg("mute.mp4", "-c:v mpeg4", PICTURE), "has no audio track");
  await refused(save("page.mp3", "<html>Not found</html>"), "does not start like any audio");
});

test("the stated length is known early", async () => {
  const stream = open(ffmpeg("a.m4a", "-t 20", ["-stream_loop", "7", "-i", SPEECH]));
  let pieces = 0;
  for await (const _ of stream.chunks) if (++pieces === 5) break;
  expect(stream.totalSeconds).toBe(20);
});

describe("without ffmpeg", () => {
  test("the error says what to install", async () => {
    hidePrograms();
    await refused(encoded("a.m4a"), /M4A.*Install ffmpeg/, "UNSUPPORTED");
    await refused(sox("adpcm.wav", "-e ms-adpcm"), /WAV file in format 2.*Install ffmpeg/, "UNSUPPORTED");
    await refused(Buffer.alloc(5000, "text "), "does not start like any audio");
  });

  /** A stand-in: the real one exists only on macOS. */
  function mock(name: string, body: string): void {
    const programs = mkdtempSync(join(folder, "bin-"));
    writeFileSync(join(programs, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    setEnv("PATH", programs);
  }

  test("afconvert is asked for a WAV file, which is removed afterwards", async () => {
    const bytes = encoded("a.m4a");
    const temporary = ownTemporaryFolder();
    mock(
      "afconvert",
      `[ "$1 $2 $3 $4" = "-f WAVE -d LEI16@16000" ] && /bin/cp "$5" "${folder}/given" && /bin/cp "${SPEECH}" "$6"`,
    );
    for (const audio of [bytes, save("-d x.m4a", bytes)]) {
      expect(same(await decode(audio), await decode(SPEECH))).toBe(true);
      expect(readFileSync(join(folder, "given")).equals(bytes)).toBe(true);
    }
    mock("afconvert", 'echo "Error: Couldn\'t open input file" >&2; exit 1');
    await refused(bytes, "Couldn't open input file");
    expect(readdirSync(temporary)).toEqual([]);
  });

  test("a program that dies, or gives nothing, is an error", async () => {
    const bytes = encoded("a.m4a");
    mock("ffmpeg", "kill -KILL $$");
    await refused(bytes, "ended by SIGKILL", "IO_FAILED");
    mock("ffmpeg", "exit 0");
    await refused(bytes, "no samples");
  });
});
