import { readFileSync } from "node:fs";
import type { AudioFile } from "../file.js";
import type { Decoded } from "../pcm.js";
import { type Mp3Header, mp3Frames, readSummary } from "./mp3-frames.js";

/** Samples by which any decoder's filter banks lag. */
const DECODER_DELAY = 529;

/** The package's own wrapper takes only whole files, so its module is driven directly. */
interface Minimp3 {
  memory: { buffer: ArrayBuffer };
  decoder_init(): void;
  decoder_set_mp3_data_size(size: number): void;
  decoder_mp3_data_offset(): number;
  decoder_decode(seconds: number): void;
  decoder_pcm_data_offset(): number;
}
declare const WebAssembly: { instantiate(bytes: Uint8Array): Promise<{ instance: { exports: Minimp3 } }> };

async function loadDecoder() {
  const module = readFileSync(require.resolve("minimp3-wasm/dist/decoder.opt.wasm"));
  const wasm = (await WebAssembly.instantiate(module)).instance.exports;
  wasm.decoder_init();
  // Room for any frame and its samples, so that the memory never moves.
  wasm.decoder_set_mp3_data_size(16_384);
  return (frame: Uint8Array, { samples, channels }: Mp3Header): Int16Array => {
    wasm.decoder_set_mp3_data_size(frame.length);
    new Uint8Array(wasm.memory.buffer).set(frame, wasm.decoder_mp3_data_offset());
    // A frame that draws on bits from before a splice is left as this silence.
    const output = new Int16Array(wasm.memory.buffer, wasm.decoder_pcm_data_offset(), samples * channels).fill(0);
    wasm.decoder_decode(-1);
    return output.slice();
  };
}

export async function* decodeMp3(file: AudioFile, start: number): AsyncGenerator<Decoded> {
  const summary = await readSummary(file, start);
  const frames = () => mp3Frames(file, start + (summary?.size ?? 0), summary?.frames ?? 0);

  // Walking the frames is quick. It gives the true length, and finds damage before hours are spent on transcription.
  let count = 0;
  let length = 0;
  let seconds = 0;
  for await (const { header } of frames()) {
    count++;
    length += header.samples;
    seconds += header.samples / header.sampleRate;
  }
  const gaps = summary?.gaps;
  const first = gaps ? gaps.delay + DECODER_DELAY : 0;
  const end = gaps && count === summary.frames ? Math.min(length, length - gaps.padding + DECODER_DELAY) : length;
  const totalSeconds = (seconds * (end - first)) / length;

  const decode = await loadDecoder();
  let position = 0;
  for await (const { header, bytes } of frames()) {
    const { sampleRate, channels } = header;
    const index = (sample: number) => Math.max(0, sample - position) * channels;
    yield { samples: decode(bytes, header).subarray(index(first), index(end)), sampleRate, channels, totalSeconds };
    position += header.samples;
  }
}
