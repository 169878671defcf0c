import { readFileSync } from "node:fs";
import { beforeEach, describe, expect, test } from "vitest";
import { failure } from "../support.js";
import {
  chunk,
  decode,
  ffmpeg,
  formatChunk,
  hidePrograms,
  piped,
  referenceSamples,
  riff,
  run,
  SPEECH,
  same,
  save,
  signalToNoise,
  sox,
} from "./files.js";
import { needs } from "./support.js";

beforeEach(hidePrograms);

describe("as other programs write it", () => {
  needs("ffmpeg", "sox", "pocketsphinx-testdata");

  test.each(["u8", "s16le", "s24le", "s32le", "s64le", "f32le", "f64le"])(
    "%s gives ffmpeg's samples",
    async (codec) => {
      const path = ffmpeg(`${codec}.wav`, `-af volume=0.77 -c:a pcm_${codec}`);
      expect(signalToNoise(await decode(path), referenceSamples(path))).toBeGreaterThan(
        codec.match(/s32|s64/) ? 110 : 200,
      );
    },
  );

  test.each([1, 6, 7])("every byte of the 8-bit format %i means what it does to ffmpeg", async (tag) => {
    const path = save(
      "bytes.wav",
      riff(formatChunk(16_000, 1, 8, tag), chunk("data", Uint8Array.from(Array(256).keys()))),
    );
    expect(await decode(path)).toEqual(referenceSamples(path));
  });

  test("plain and extensible 24-bit, and RF64, equal 16-bit", async () => {
    const paths = [sox("plain.wav", "-t wavpcm -b 24"), sox("extensible.wav", "-b 24")];
    expect(paths.map((path) => readFileSync(path).readUInt16LE(20))).toEqual([1, 0xfffe]);
    const expected = referenceSamples(SPEECH);
    for (const path of [SPEECH, ...paths, ffmpeg("rf64.wav", "-rf64 always -write_bext 1")]) {
      expect(same(await decode(path), expected), path).toBe(true);
    }
  });

  test("32-bit integers and floats at 48 kHz both give back the original", async () => {
    const integers = await decode(sox("integers.wav", "-r 48000 -b 32 -e signed"));
    const floats = await decode(sox("floats.wav", "-r 48000 -b 32 -e float"));
    expect(signalToNoise(integers, floats)).toBeGreaterThan(100);
    expect(signalToNoise(floats, referenceSamples(SPEECH))).toBeGreaterThan(45);
  });

  test("written to a pipe, its length comes from the bytes present", async () => {
    const raw = readFileSync(SPEECH).subarray(44);
    const bySox = run("sox", "-V1 -t s16 -r 16000 -c 1 - -t wav -".split(" "), raw);
    const expected = referenceSamples(SPEECH);
    for (const bytes of [piped("-f wav"), piped("-f wav -rf64 always"), bySox]) {
      expect(same(await decode(bytes), expected)).toBe(true);
    }
  });
});

const values = Int16Array.from({ length: 4001 }, (_, i) => (i * 37) % 20_000);
const body = new Uint8Array(values.buffer);
const expected = Float32Array.from(values, (value) => value / 32_768);
const format = formatChunk(16_000);
const data = chunk("data", body);
const odd = chunk("note", Buffer.from("abc"));
const tags = chunk("LIST", Buffer.alloc(2000, "tag"));

function withSizes(size: number) {
  const bytes = riff(format, chunk("data", body, size));
  bytes.writeUInt32LE(size, 4);
  return bytes;
}

test.each([
  ["sizes of all ones", withSizes(0xffff_ffff)],
  ["sizes of zero", withSizes(0)],
  ["sizes of 2 GiB", withSizes(0x7fff_ffff)],
  ["the sizes of its first write", withSizes(640)],
  ["an odd chunk", riff(odd, format, odd, data)],
  ["an odd chunk without its pad", riff(format, odd.subarray(0, -1), data)],
  ["tags after the samples", riff(format, data, tags)],
  ["an ID3 tag after its end", Buffer.concat([riff(format, data), Buffer.from("TAG".padEnd(128, "\0"))])],
  ["a megabyte before the samples", riff(format, chunk("JUNK", Buffer.alloc(2 ** 20)), data)],
])("a file with %s gives the same samples", async (_, bytes) => {
  expect(same(await decode(bytes), expected)).toBe(true);
});

const floatFile = (value: number) =>
  riff(formatChunk(16_000, 1, 32, 3), chunk("data", new Uint8Array(Float32Array.of(0, value).buffer)));

test.each([
  ["no bytes", new Uint8Array(0), "is empty"],
  ["no samples", riff(format, chunk("data", Buffer.alloc(0))), "no samples"],
  ["no samples but tags", riff(format, chunk("data", Buffer.alloc(0)), tags), "no samples"],
  ["half its samples", riff(format, data).subarray(0, 4044), "cut off: it has 4000 of the 8002 bytes"],
  ["half its header", riff(format, data).subarray(0, 30), "cut off"],
  ["zeros for a header", riff(Buffer.alloc(100_000)), "damaged"],
  ["no channels", riff(formatChunk(16_000, 0), data), "0 channels"],
  ["no rate", riff(formatChunk(0), data), "0 Hz"],
  ["a second file after it", Buffer.concat([riff(format, data), riff(format, data)]), "several WAV files"],
  ["a NaN", floatFile(Number.NaN), "sample NaN"],
  ["unscaled floats", floatFile(20_000), "sample 20000"],
])("a file with %s is refused", async (_, bytes, message) => {
  await expect(decode(bytes)).rejects.toMatchObject(failure("INVALID_MEDIA", message));
});
