import type { AudioFile } from "../file.js";
import { skipTags } from "./tags.js";

const KBPS_MPEG1 = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const KBPS_MPEG2 = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
const RATES_MPEG1 = [44_100, 48_000, 32_000];
const MAX_FRAME_BYTES = 1_441;
/** So many bytes after the last frame are taken for padding or an unknown tag, and more for lost audio. */
const SLACK_BYTES = 4_096;
/** Encoders differ on whether the count includes the frame that holds it. */
const SLACK_FRAMES = 2;

export interface Mp3Header {
  sampleRate: number;
  channels: number;
  /** Of each channel. */
  samples: number;
  size: number;
  sideInfoEnd: number;
}

/** Of a Layer III frame with a stated bit rate. */
function headerAt(bytes: Buffer, at: number): Mp3Header | undefined {
  if (at + 4 > bytes.length) return undefined;
  const word = bytes.readUInt32BE(at);
  const version = (word >> 19) & 3;
  if (word >>> 21 !== 0x7ff || version === 1 || ((word >> 17) & 3) !== 1) return undefined;
  const mpeg1 = version === 3;
  const kbps = (mpeg1 ? KBPS_MPEG1 : KBPS_MPEG2)[(word >> 12) & 15];
  const fullRate = RATES_MPEG1[(word >> 10) & 3];
  if (!kbps || !fullRate) return undefined;
  const sampleRate = fullRate / (mpeg1 ? 1 : version === 2 ? 2 : 4);
  const channels = ((word >> 6) & 3) === 3 ? 1 : 2;
  const samples = mpeg1 ? 1152 : 576;
  const size = Math.floor((samples * kbps * 125) / sampleRate) + ((word >> 9) & 1);
  const sideInfo = mpeg1 ? (channels === 2 ? 32 : 17) : channels === 2 ? 17 : 9;
  return { sampleRate, channels, samples, size, sideInfoEnd: 4 + sideInfo };
}

/** Where three frames in a row begin, after any zeros and, in a capture of a stream, the end of an earlier frame. */
export function findMp3(head: Buffer): number | undefined {
  const zeros = Math.max(0, head.findIndex(Boolean));
  for (let start = zeros; start <= zeros + MAX_FRAME_BYTES; start++) {
    let count = 0;
    for (let at = start, header = headerAt(head, at); header && count < 3; header = headerAt(head, at)) {
      at += header.size;
      count += start === 0 && at >= head.length ? 3 : 1;
    }
    if (count >= 3) return start;
  }
  return undefined;
}

/** What an encoder says in a first frame that holds no audio. */
export interface Mp3Summary {
  size: number;
  frames: number;
  /** Samples that the encoder added before and after the recording. */
  gaps?: { delay: number; padding: number };
}

export async function readSummary(file: AudioFile, start: number): Promise<Mp3Summary | undefined> {
  const head = await file.read(start, MAX_FRAME_BYTES);
  const { size, sideInfoEnd } = headerAt(head, 0) as Mp3Header;
  const frame = Buffer.concat([head.subarray(0, size)], MAX_FRAME_BYTES);
  const text = (at: number) => frame.toString("latin1", at, at + 4);
  if (text(36) === "VBRI") return { size, frames: frame.readUInt32BE(50) };
  if (text(sideInfoEnd) !== "Xing" && text(sideInfoEnd) !== "Info") return undefined;
  const flags = frame.readUInt32BE(sideInfoEnd + 4);
  const frames = flags & 1 ? frame.readUInt32BE(sideInfoEnd + 8) : 0;
  const encoder = [4, 4, 100, 4].reduce((at, field, bit) => at + ((flags >> bit) & 1) * field, sideInfoEnd + 8);
  if (!/^(LAME|Lav[cf])/.test(text(encoder))) return { size, frames };
  const gaps = frame.readUIntBE(encoder + 21, 3);
  return { size, frames, gaps: { delay: gaps >> 12, padding: gaps & 0xfff } };
}

/** The frames from `start` on, of which there should be `stated`, if that is not zero. Joined files have more. */
export async function* mp3Frames(file: AudioFile, start: number, stated: number) {
  let count = 0;
  let at = start;
  while (at < file.size) {
    const bytes = await file.read(at, MAX_FRAME_BYTES);
    const header = headerAt(bytes, 0);
    if (header && header.size <= bytes.length) {
      yield { header, bytes: bytes.subarray(0, header.size) };
      at += header.size;
      count++;
      continue;
    }
    const complete = stated > 0 && Math.abs(count - stated) <= SLACK_FRAMES;
    if (header && !complete) throw file.cutOff("it ends inside an MP3 frame");
    const next = await skipTags(file, at);
    if (next > at) {
      at = next;
      continue;
    }
    const rest = await file.read(at, 16 * SLACK_BYTES);
    const resumed = header ? undefined : findMp3(rest);
    if (resumed && complete) at += resumed;
    else if (resumed === undefined && (complete || rest.length <= SLACK_BYTES)) break;
    else throw file.damaged(`there is no MP3 frame at byte ${at}`);
  }
  if (count + SLACK_FRAMES < stated) throw file.cutOff(`it has ${count} of the ${stated} MP3 frames that it states`);
}
