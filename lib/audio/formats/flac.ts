import type { AudioFile } from "../file.js";
import type { Decoded } from "../pcm.js";
import { BitReader } from "./bits.js";
import { readFlacFrame } from "./flac-frame.js";
import { skipTags } from "./tags.js";

const MAX_BLOCKS = 10_000;

async function readMetadata(file: AudioFile, start: number) {
  const bits = new BitReader(await file.readAll(start + 8, 34, "its FLAC header"));
  bits.position = 16;
  const maxLength = bits.unsigned(16);
  bits.position += 48;
  const sampleRate = bits.unsigned(20);
  const channels = bits.unsigned(3) + 1;
  const depth = bits.unsigned(5) + 1;
  const stated = bits.unsigned(36);
  file.checkLayout(sampleRate, channels);
  // Twice the size of the plain samples, which an encoder falls back on.
  const maxFrameBytes = 16_384 + Math.ceil((maxLength * channels * depth) / 4);
  for (let at = start + 4, count = 0; count < MAX_BLOCKS; count++) {
    const header = await file.readAll(at, 4, "its FLAC header");
    at += 4 + header.readUIntBE(1, 3);
    if (header.readInt8(0) < 0) return { sampleRate, depth, stated, maxFrameBytes, firstFrame: at };
  }
  throw file.damaged("its FLAC header has no end");
}

export async function* decodeFlac(file: AudioFile, start: number): AsyncGenerator<Decoded> {
  const { sampleRate, depth, stated, maxFrameBytes, firstFrame } = await readMetadata(file, start);
  const totalSeconds = stated ? stated / sampleRate : undefined;
  let length = 0;
  let expected: number | undefined;
  for (let at = firstFrame; at < file.size; ) {
    const bytes = await file.read(at, maxFrameBytes);
    const atEnd = at + bytes.length === file.size;
    if (bytes[0] !== 0xff) {
      const next = await skipTags(file, at);
      if ((await file.text(next, 4)) === "fLaC") {
        throw file.invalid("is several FLAC files, one after another. Pass each on its own, or join them with sox.");
      }
      if (next >= file.size || (stated > 0 && length === stated)) break;
    }
    let frame: ReturnType<typeof readFlacFrame>;
    try {
      frame = readFlacFrame(atEnd ? Buffer.concat([bytes], bytes.length + 4) : bytes, depth);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      throw file.damaged(`the FLAC frame at byte ${at} is ${atEnd ? "cut off or " : ""}corrupt`);
    }
    if (frame.number !== (expected ?? frame.number)) throw file.damaged(`FLAC frames are missing at byte ${at}`);
    const { samples, channels } = frame;
    expected = frame.nextNumber;
    length += samples.length / channels;
    at += frame.size;
    const share = (at - firstFrame) / (file.size - firstFrame);
    yield { samples: file.checkSamples(samples), sampleRate, channels, totalSeconds, share };
  }
  if (length < stated) throw file.cutOff(`it has ${length} of the ${stated} samples that it states`);
}
