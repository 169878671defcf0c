import { openAsBlob, truncateSync } from "node:fs";
import { join, relative } from "node:path";
import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { runInNewContext } from "node:vm";
import { describe, expect, test, vi } from "vitest";
import { checkAudio } from "../../lib/audio/index.js";
import { joinSamples } from "../../lib/audio/pcm.js";
import { failure, seeded } from "../support.js";
import { chunk, decode, folder, formatChunk, open, riff, same, save, tone } from "./files.js";

const integers = Int16Array.from(tone(300, 16_000, 200_000), (x) => x * 32_768);
const expected = Float32Array.from(integers, (x) => x / 32_768);
const wav = riff(formatChunk(16_000), chunk("data", new Uint8Array(integers.buffer)));
const path = save("a b#.wav", wav);
const dataUrl = `data:video/webm;codecs=vp8,opus;base64,${wav.toString("base64")}`;
const foreign = (type: string, values: ArrayLike<number>) => runInNewContext(`new ${type}(values)`, { values });

test.each([
  ["a path", () => path],
  ["a relative path", () => relative(".", path)],
  ["a file: URL", () => pathToFileURL(path)],
  ["a data: URL", () => dataUrl],
  ["a data: URL object", () => new URL(dataUrl)],
  ["bytes at an odd offset", () => Buffer.concat([Buffer.alloc(1), wav]).subarray(1)],
  ["bytes from another realm", () => foreign("Uint8Array", wav)],
  ["a Blob", () => new Blob([wav.subarray(0, 7), wav.subarray(7)])],
  ["a Blob of a file", () => openAsBlob(path)],
  ["Int16Array from another realm", () => ({ samples: foreign("Int16Array", integers), sampleRate: 16_000 })],
  ["Float32Array from another realm", () => ({ samples: foreign("Float32Array", expected), sampleRate: 16_000 })],
])("%s is read", async (_, make) => {
  expect(same(await decode(await make()), expected)).toBe(true);
});

test("bytes and samples are copied at the call", async () => {
  const [bytes, samples] = [Buffer.from(wav), expected.slice()];
  const results = [decode(bytes), decode({ samples, sampleRate: 16_000 })];
  bytes.fill(0);
  samples.fill(0);
  for (const result of results) expect(same(await result, expected)).toBe(true);
});

test("pieces are short and the reader's own, and the length is known from the first", async () => {
  for (const audio of [wav, { samples: expected, sampleRate: 16_000 }]) {
    const stream = open(audio);
    for await (const piece of stream.chunks) {
      expect(stream.totalSeconds).toBe(12.5);
      expect(piece.length).toBeLessThanOrEqual(32_000);
      structuredClone(piece, { transfer: [piece.buffer as ArrayBuffer] });
    }
    expect(() => stream.chunks[Symbol.asyncIterator]()).toThrow("only once");
  }
});

const samples = new Float32Array(4);

test.each([
  [undefined, "audio must be a path"],
  ["", "audio must be a path"],
  ["a\0b", "audio must be a path"],
  [samples, "{ samples, sampleRate }"],
  [new ArrayBuffer(4), "Uint8Array"],
  [new URL("https://example.invalid/a.wav"), "nothing is fetched"],
  ["data:audio/wav,RIFF", "base64"],
  [{ samples }, "audio.sampleRate must be an integer from 1000 to 768000"],
  [{ samples, sampleRate: 16 }, "audio.sampleRate"],
  [{ samples, sampleRate: 16_000, channels: 0 }, "audio.channels"],
  [{ samples, sampleRate: 16_000, channels: 3 }, "a multiple of the 3 channels"],
  [{ samples, sampleRate: 16_000, channelCount: 2 }, 'no option "channelCount"'],
  [{ samples: [0, 1], sampleRate: 16_000 }, "a Float32Array or an Int16Array"],
  [{ samples: Buffer.alloc(4), sampleRate: 16_000 }, "View raw 16-bit bytes as an Int16Array"],
  [{ samples: Float32Array.of(0, Number.NaN), sampleRate: 16_000 }, "audio.samples[1] must be a finite number"],
  [{ samples: Float32Array.of(-Infinity), sampleRate: 16_000 }, "audio.samples[0]"],
  [{ samples: Float32Array.of(12_000), sampleRate: 16_000 }, "scale of -1 to 1"],
  [{ chunks: Readable.from([]), sampleRate: 16_000 }, "Give live audio to a transcriber's stream"],
])("bad argument %# is refused at the call", (audio, message) => {
  expect(() => checkAudio(audio, "audio")).toThrow(expect.objectContaining(failure("INVALID_ARGUMENT", message)));
});

test.each([
  [join(folder, "missing.wav"), "NOT_FOUND", "missing.wav"],
  [join(path, "below"), "NOT_FOUND", "There is no file"],
  [folder, "INVALID_ARGUMENT", "a folder"],
  ["/dev/null", "INVALID_ARGUMENT", "a pipe or a device"],
])("%s fails at the first read", async (audio, code, message) => {
  const chunks = open(audio).chunks[Symbol.asyncIterator]();
  await expect(chunks.next()).rejects.toMatchObject(failure(code, message));
});

test("a file that shrinks while it is read is cut off", async () => {
  const shrinking = save("shrinking.wav", wav);
  const reading = (async () => {
    for await (const _ of open(shrinking).chunks) truncateSync(shrinking, 1000);
  })();
  await expect(reading).rejects.toMatchObject(failure("INVALID_MEDIA", "shrank"));
});

describe("live input", () => {
  test.each([
    [Int16Array, 44_100, 2],
    [Float32Array, 48_000, 3],
    [Int16Array, 16_000, 1],
  ])(
    "in a reused %o, at %i Hz in %i channels, gives the same however it is cut",
    async (Type, sampleRate, channels) => {
      const source = (Type === Int16Array ? integers : expected).slice(0, 60_000);
      if (channels === 2) for (let i = 1; i < 30_000; i += 2) source[i] = -source[i - 1];
      const { below } = seeded(sampleRate);
      async function* chunks() {
        const buffer = new Type(40_000);
        for (let at = 0; at < source.length; ) {
          const part = source.subarray(at, at + (at > 9000 ? 40_000 : below(2) ? below(4) : below(700)));
          buffer.set(part);
          yield buffer.subarray(0, part.length);
          buffer.fill(0);
          at += part.length;
        }
      }
      const stream = open({ chunks: chunks(), sampleRate, channels });
      const pieces = [];
      for await (const piece of stream.chunks) pieces.push(piece);
      const whole = await decode({ samples: source, sampleRate, channels });
      expect(same(joinSamples(pieces), whole)).toBe(true);
      expect(stream.totalSeconds).toBe(whole.length / 16_000);
    },
  );

  test("a bad chunk is refused and ends the producer, and the producer's own error comes through", async () => {
    const chunks = Readable.from([samples, Float32Array.of(Number.NaN), samples]);
    await expect(decode({ chunks, sampleRate: 16_000 })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "audio.chunks[1][0]"),
    );
    await vi.waitFor(() => expect(chunks.destroyed).toBe(true));
    const unplugged = new Error("unplugged");
    const broken = { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(unplugged) }) };
    await expect(decode({ chunks: broken, sampleRate: 16_000 })).rejects.toBe(unplugged);
  });

  test.each(["abort", "return"])("%s does not wait for a silent microphone, and ends it", async (how) => {
    const never = () => new Promise(() => {});
    const microphone = { next: vi.fn(never).mockResolvedValueOnce({ value: samples }), return: vi.fn(never) };
    const controller = new AbortController();
    const stream = open(
      { chunks: { [Symbol.asyncIterator]: () => microphone }, sampleRate: 16_000 },
      controller.signal,
    );
    const chunks = stream.chunks[Symbol.asyncIterator]();
    await chunks.next();
    await setImmediate();
    expect(microphone.next).toHaveBeenCalledTimes(1);
    const waiting = chunks.next();
    await vi.waitFor(() => expect(microphone.next).toHaveBeenCalledTimes(2));
    if (how === "abort") {
      controller.abort("enough");
      await expect(waiting).rejects.toBe("enough");
    } else {
      await chunks.return?.();
      expect((await waiting).done).toBe(true);
    }
    await vi.waitFor(() => expect(microphone.return).toHaveBeenCalledTimes(1));
  });
});
