import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, onTestFinished, vi } from "vitest";
import { checkAudioOrLive, openAudio } from "../../lib/audio/index.js";
import { joinSamples } from "../../lib/audio/pcm.js";
import { SPEECH_DATA } from "./support.js";

/** Three seconds of a reader, as 16-bit mono at 16 kHz. */
export const SPEECH = join(SPEECH_DATA, "librivox/sense_and_sensibility_01_austen_64kb-0880.wav");
export const SPEECH_LENGTH = 47_840;

export const folder = mkdtempSync(join(tmpdir(), "audio-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

// As it is before a test hides the programs.
const env = { ...process.env };
const words = (text: string) => text.split(" ").filter(Boolean);
export const run = (program: string, args: string[], input?: Uint8Array) =>
  execFileSync(program, args, { env, input, maxBuffer: 1e9 });

export function save(name: string, bytes: Uint8Array | string, mode?: number): string {
  writeFileSync(join(folder, name), bytes, { mode });
  return join(folder, name);
}

export function ffmpeg(name: string, options = "", inputs = ["-i", SPEECH]): string {
  run("ffmpeg", ["-v", "error", "-y", ...inputs, ...words(options), join(folder, name)]);
  return join(folder, name);
}

export const encoded = (name: string, options?: string) => readFileSync(ffmpeg(name, options));
/** As ffmpeg writes it when it cannot go back to the header. */
export const piped = (options: string) => run("ffmpeg", ["-v", "error", "-i", SPEECH, ...words(options), "-"]);

export function sox(name: string, format = "", effects = ""): string {
  run("sox", ["-V1", "-R", SPEECH, ...words(format), join(folder, name), ...words(effects)]);
  return join(folder, name);
}

export const floats = (bytes: Uint8Array) => new Float32Array(new Uint8Array(bytes).buffer);

/** By ffmpeg's decoder, at the file's own rate and interleaved. */
export const referenceSamples = (path: string, options = "") =>
  floats(run("ffmpeg", ["-v", "error", ...words(options), "-i", path, "-f", "f32le", "-"]));

export const open = (audio: unknown, signal = new AbortController().signal) =>
  openAudio(checkAudioOrLive(audio, "audio"), signal);

export async function decode(audio: unknown): Promise<Float32Array> {
  const chunks = [];
  for await (const chunk of open(audio).chunks) chunks.push(chunk);
  return joinSamples(chunks);
}

/** In decibels, over the part that both have. */
export function signalToNoise(actual: Float32Array, expected: Float32Array): number {
  let signal = 0;
  let noise = 0;
  for (let i = 0; i < Math.min(actual.length, expected.length); i++) {
    signal += expected[i] ** 2;
    noise += (actual[i] - expected[i]) ** 2;
  }
  return 10 * Math.log10(signal / noise);
}

export const same = (a: Float32Array, b: Float32Array) => a.length === b.length && a.every((x, i) => x === b[i]);

export const tone = (hertz: number, rate: number, length: number) =>
  Float32Array.from({ length }, (_, i) => 0.5 * Math.sin((2 * Math.PI * hertz * i) / rate));

/** Until the end of the test. */
export function setEnv(name: string, value: string): void {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

export const hidePrograms = () => setEnv("PATH", "");

export function chunk(id: string, body: Uint8Array, size = body.length): Buffer {
  const header = Buffer.from(`${id}....`);
  header.writeUInt32LE(size, 4);
  return Buffer.concat([header, body, Buffer.alloc(body.length % 2)]);
}

export const riff = (...chunks: Uint8Array[]) => chunk("RIFF", Buffer.concat([Buffer.from("WAVE"), ...chunks]));

export function formatChunk(sampleRate: number, channels = 1, bits = 16, tag = 1): Buffer {
  const body = Buffer.alloc(16);
  body.writeUInt16LE(tag, 0);
  body.writeUInt16LE(channels, 2);
  body.writeUInt32LE(sampleRate, 4);
  body.writeUInt32LE((sampleRate * channels * bits) / 8, 8);
  body.writeUInt16LE((channels * bits) / 8, 12);
  body.writeUInt16LE(bits, 14);
  return chunk("fmt ", body);
}
