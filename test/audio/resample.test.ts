import { describe, expect, test } from "vitest";
import { seeded } from "../support.js";
import { decode, floats, run, same, signalToNoise, sox, tone } from "./files.js";
import { needs } from "./support.js";

const middle = (samples: Float32Array) => samples.subarray(600, -600);
const decibels = (samples: Float32Array) =>
  10 * Math.log10(samples.reduce((sum, x) => sum + x * x, 0) / samples.length / 0.125);

test.each([1000, 8000, 11_025, 15_999, 22_050, 32_000, 44_100, 44_101, 48_000, 96_000, 767_999])(
  "from %i Hz a tone keeps its level and its phase, and gains no images",
  async (sampleRate) => {
    for (const share of [0.1, 0.85]) {
      const hertz = (share * Math.min(sampleRate, 16_000)) / 2;
      const output = await decode({ samples: tone(hertz, sampleRate, sampleRate), sampleRate });
      expect(output.length).toBe(16_000);
      expect(signalToNoise(middle(output), middle(tone(hertz, 16_000, 16_000)))).toBeGreaterThan(65);
    }
  },
);

test.each([22_050, 44_100, 44_101, 48_000])("from %i Hz nothing above 8.4 kHz folds back", async (sampleRate) => {
  for (let hertz = 8400; hertz < sampleRate / 2; hertz *= 1.07) {
    const output = await decode({ samples: tone(hertz, sampleRate, 6000), sampleRate });
    expect(decibels(middle(output)), `${hertz} Hz`).toBeLessThan(-70);
  }
});

test.each([0, 1, 2, 100, 441, 442])("%i samples keep their duration", async (length) => {
  const output = await decode({ samples: new Float32Array(length), sampleRate: 44_100 });
  expect(output.length).toBe(Math.ceil((length * 160) / 441));
});

test("streams of different rates can be read in turns", async () => {
  const inputs = [44_100, 8000, 48_000].map((sampleRate) => ({ samples: tone(500, sampleRate, 100_000), sampleRate }));
  const together = await Promise.all(inputs.map(decode));
  for (const [i, input] of inputs.entries()) expect(same(together[i], await decode(input))).toBe(true);
});

describe("against sox", () => {
  needs("sox", "pocketsphinx-testdata");

  test.each([22_050, 44_100, 48_000])("speech at %i Hz, in six channels", async (rate) => {
    const path = sox("six.wav", `-r ${rate} -e float`, "sinc -6500 remix 1 1v0.5 0 1v-0.2 1 0");
    const expected = floats(run("sox", ["-V1", path, "-t", "f32", "-", "remix", "-", "rate", "-v", "16000"]));
    const actual = await decode(path);
    expect(Math.abs(actual.length - expected.length)).toBeLessThanOrEqual(1);
    expect(signalToNoise(actual, expected)).toBeGreaterThan(70);
  });
});

describe("stereo", () => {
  const voice = tone(440, 16_000, 32_000);
  const mix = (right: (i: number) => number, left = (i: number) => voice[i]) => {
    const samples = Float32Array.from({ length: 64_000 }, (_, i) => (i % 2 ? right(i >> 1) : left(i >> 1)));
    return decode({ samples, sampleRate: 16_000, channels: 2 });
  };

  test("unrelated channels give their mean", async () => {
    const { below } = seeded(1);
    const noise = voice.map(() => below(1000) / 1000 - 0.5);
    expect(
      signalToNoise(
        await mix((i) => noise[i]),
        voice.map((x, i) => (x + noise[i]) / 2),
      ),
    ).toBeGreaterThan(120);
  });

  test("channels that cancel are still heard, until they stop cancelling", async () => {
    const output = await mix((i) => (i < 16_000 ? -voice[i] : voice[i]));
    expect(same(output.subarray(128, 16_000), voice.subarray(128, 16_000))).toBe(true);
    expect(same(output.subarray(16_256), voice.subarray(16_256))).toBe(true);
  });

  test("a centred voice outlives louder hum of opposite signs", async () => {
    const hum = tone(50, 16_000, 32_000);
    const output = await mix(
      (i) => voice[i] - 4 * hum[i],
      (i) => voice[i] + 4 * hum[i],
    );
    expect(signalToNoise(output, voice)).toBeGreaterThan(100);
  });
});
