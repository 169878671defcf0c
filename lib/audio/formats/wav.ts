import { type AudioFile, ForeignFormat } from "../file.js";
import { type Decoded, framesPerSlice } from "../pcm.js";
import { sampleReader } from "./wav-samples.js";

const EXTENSIBLE = 0xfffe;
const MAX_CHUNKS = 1_000;
/** Less than this after the samples is padding, whatever it holds. */
const SLACK_BYTES = 1_024;

/** What writers to a pipe state: all ones, or about 2 GiB. */
const isPlaceholder = (size: number) => Math.abs(size - 2 ** 31) <= 2 ** 16 || Math.abs(size - 2 ** 32) <= 2 ** 16;

/** The chunk at `at`, or one byte on, after the zero that should pad an odd chunk. */
async function chunkAt(file: AudioFile, at: number) {
  const bytes = await file.read(at, 9);
  const pad = bytes[0] === 0 ? 1 : 0;
  const id = bytes.toString("latin1", pad, pad + 4);
  if (bytes.length < pad + 8 || !/^[ -~]{4}$/.test(id)) return undefined;
  return { id, start: at + pad + 8, size: bytes.readUInt32LE(pad + 4) };
}

async function findChunks(file: AudioFile, start: number) {
  let format: Buffer | undefined;
  let longSize: number | undefined;
  let at = start + 12;
  for (let count = 0; count < MAX_CHUNKS; count++) {
    await file.readAll(at, 8, "its WAV header");
    const chunk = (await chunkAt(file, at)) ?? (at % 2 ? await chunkAt(file, at + 1) : undefined);
    if (!chunk) break;
    if (chunk.id === "data" && format) {
      return { format, start: chunk.start, size: chunk.size === 0xffff_ffff ? (longSize ?? chunk.size) : chunk.size };
    }
    if (chunk.id === "data") throw new ForeignFormat("a WAV file whose samples come before their format");
    const body = await file.readAll(chunk.start, Math.min(chunk.size, 40), "its WAV header");
    if (chunk.id === "fmt " && body.length >= 16) format = body;
    if (chunk.id === "ds64" && body.length >= 16) longSize = Number(body.readBigInt64LE(8));
    at = chunk.start + chunk.size;
  }
  throw file.damaged("its WAV header leads to no samples");
}

/** Where the samples end. A writer that could not go back to the header has left a size that is too large, or too small. */
async function findEnd(file: AudioFile, riffStart: number, start: number, size: number): Promise<number> {
  const end = start + size;
  if (size < 0 || (end > file.size && isPlaceholder(size)) || size === 0xffff_ffff) return file.size;
  if (end > file.size) throw file.cutOff(`it has ${file.size - start} of the ${size} bytes of samples that it states`);
  if (end === file.size) return end;
  const riffEnd = riffStart + 8 + (await file.read(riffStart + 4, 4)).readUInt32LE();
  if (/^RIFF....WAVE/s.test(await file.text(riffEnd, 12))) {
    throw file.invalid(
      "is several WAV files, one after another. Pass each on its own, or join them with sox or ffmpeg.",
    );
  }
  const next = await chunkAt(file, end);
  if (next && (next.start + next.size <= file.size || /^(ID3|TAG)/.test(next.id))) return end;
  if (size === 0) return file.size;
  return file.size - end < SLACK_BYTES || /^\0?ID3/.test(await file.text(end, 4)) ? end : file.size;
}

export async function* decodeWav(file: AudioFile, riffStart: number): AsyncGenerator<Decoded> {
  const { format, start, size } = await findChunks(file, riffStart);
  const tag = format.readUInt16LE(format.readUInt16LE(0) === EXTENSIBLE && format.length >= 26 ? 24 : 0);
  const channels = format.readUInt16LE(2);
  const sampleRate = format.readUInt32LE(4);
  file.checkLayout(sampleRate, channels);
  const end = await findEnd(file, riffStart, start, size);

  const bits = format.readUInt16LE(14);
  const width = Math.ceil(bits / 8);
  const frameBytes = width * channels;
  const readSamples = sampleReader(tag, width);
  if (!readSamples) throw new ForeignFormat(`a WAV file in format ${tag} with ${bits}-bit samples`);
  // arecord puts 24 bits in the low bytes of 32. Any other mismatch is a slip in a field that players ignore.
  if (bits === 24 && format.readUInt16LE(12) === 4 * channels) throw new ForeignFormat("a WAV file of padded samples");

  const frames = Math.floor((end - start) / frameBytes);
  const slice = framesPerSlice(sampleRate, channels);
  for (let frame = 0; frame < frames; frame += slice) {
    const samples = readSamples(
      await file.read(start + frame * frameBytes, Math.min(slice, frames - frame) * frameBytes),
    );
    if (samples instanceof Float32Array) file.checkSamples(samples);
    yield { samples, sampleRate, channels, totalSeconds: frames / sampleRate };
  }
}
