import { beforeEach, describe, expect, test } from "vitest";
import { unlace } from "../../lib/audio/formats/ebml.js";
import { failure } from "../support.js";
import { decode, encoded, ffmpeg, hidePrograms, open, piped, same } from "./files.js";
import { needs } from "./support.js";

const refused = (audio: unknown, message: RegExp | string) =>
  expect(decode(audio)).rejects.toMatchObject(failure("INVALID_MEDIA", message));
const without = (bytes: Buffer, start: number, end: number) =>
  Buffer.concat([bytes.subarray(0, start), bytes.subarray(end)]);

describe("compressed files", () => {
  needs("ffmpeg", "pocketsphinx-testdata");
  beforeEach(hidePrograms);

  test.each(["mp3", "flac", "ogg", "opus", "webm"])(
    "%s that is cut off or has a hole is refused",
    async (extension) => {
      const bytes = encoded(`whole.${extension}`);
      const at = Math.floor(bytes.length * 0.7);
      await Promise.all([
        refused(bytes.subarray(0, 60), "cut off"),
        refused(bytes.subarray(0, at), "cut off"),
        refused(Buffer.from(bytes).fill(0, at, at + 600), "damaged"),
      ]);
    },
  );

  test.each(["mp3", "flac", "webm"])(
    "%s that states no length is refused if it ends inside a frame",
    async (format) => {
      await refused(piped(`-f ${format}`).subarray(0, -50), "cut off");
    },
  );

  test.each(["mp3", "opus", "webm"])("a cut in %s is found before any samples are given", async (extension) => {
    const chunks = open(encoded(`whole.${extension}`).subarray(0, -900)).chunks[Symbol.asyncIterator]();
    await expect(chunks.next()).rejects.toMatchObject(failure("INVALID_MEDIA", "cut off"));
  });

  test("a cut between frames is found by the stated length", async () => {
    const flac = encoded("whole.flac");
    await refused(flac.subarray(0, flac.lastIndexOf(Buffer.from("fff8", "hex"))), "samples that it states");
    // At this rate every frame has 144 bytes.
    await refused(encoded("whole.mp3", "-b:a 32k").subarray(0, -1440), "MP3 frames that it states");
  });

  test("a missing Ogg page is found", async () => {
    const bytes = encoded("pages.opus", "-page_duration 200000");
    const start = bytes.indexOf("OggS", bytes.length >> 1);
    await refused(without(bytes, start, bytes.indexOf("OggS", start + 1)), "pages are missing");
  });

  test("Ogg that stops after a whole page is read, since some recorders never mark the last", async () => {
    const bytes = encoded("pages.opus", "-page_duration 1000000");
    expect((await decode(bytes.subarray(0, bytes.lastIndexOf("OggS")))).length).toBe(32_000 - 104);
  });

  test.each(["mp3", "flac", "ogg", "webm"])("padding after the end of %s changes nothing", async (extension) => {
    const bytes = encoded(`whole.${extension}`);
    const [padded, plain] = await Promise.all([decode(Buffer.concat([bytes, Buffer.alloc(9000)])), decode(bytes)]);
    expect(same(padded, plain)).toBe(true);
  });

  test("a WebM video without sound is refused", async () => {
    await refused(ffmpeg("mute.webm", "-c:v libvpx", "-f lavfi -i color=s=16x16:d=1".split(" ")), "no audio track");
  });
});

test.each([
  ["Xiph", 1, [2, 255, 45, 1]],
  ["EBML", 3, [2, 0x41, 0x2c, 0x5e, 0xd4]],
])("%s lacing splits a block, and is refused if it overruns it", (_, lacing, header) => {
  const block = Buffer.concat([Buffer.from(header), Buffer.alloc(308)]);
  expect(unlace(block, lacing).map((packet) => packet.length)).toEqual([300, 1, 7]);
  expect(() => unlace(block.subarray(0, 200), lacing)).toThrow(RangeError);
});
