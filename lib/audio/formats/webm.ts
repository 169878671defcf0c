import { type AudioFile, ForeignFormat } from "../file.js";
import type { Decoded } from "../pcm.js";
import { children, readElementHeader, readUnsigned, readVint, unlace, XIPH_LACING } from "./ebml.js";
import { openCodec } from "./xiph.js";

const SEGMENT = 0x1853_8067;
const INFO = 0x1549_a966;
const TRACKS = 0x1654_ae6b;
const CLUSTER = 0x1f43_b675;
const TIMESTAMP = 0xe7;
const SIMPLE_BLOCK = 0xa3;
const BLOCK_GROUP = 0xa0;
/** The EBML header, seek head, cues, tags, chapters, attachments, void, checksum, and a cluster's position, size and silent tracks. */
const SKIPPED = [
  0x1a45_dfa3, 0x114d_9b74, 0x1c53_bb6b, 0x1254_c367, 0x1043_a770, 0x1941_a469, 0xec, 0xbf, 0xa7, 0xab, 0x5854,
];
const READ = [INFO, TRACKS, TIMESTAMP, SIMPLE_BLOCK, BLOCK_GROUP];
const FIELD = {
  timestampScale: 0x2a_d7b1,
  duration: 0x4489,
  trackEntry: 0xae,
  trackNumber: 0xd7,
  trackType: 0x83,
  codecId: 0x86,
  codecPrivate: 0x63a2,
  contentEncodings: 0x6d80,
  block: 0xa1,
  discardPadding: 0x75a2,
};
const AUDIO = 2;
const MAX_ELEMENT_BYTES = 64 * 1024 * 1024;
/** A recorder's timestamps jitter. A longer gap is a muted track, and is filled with silence to keep later times right. */
const MIN_GAP_SECONDS = 0.25;
const MAX_GAP_SECONDS = 3_600;

const field = (parent: Buffer, name: keyof typeof FIELD) => children(parent, FIELD[name])[0] ?? Buffer.alloc(0);

/** The elements in file order. Segments and clusters are entered whatever their size, which a recorder leaves open. */
async function* elements(file: AudioFile, start: number) {
  let statedEnd = Infinity;
  for (let at = start; at < file.size; ) {
    const bytes = await file.read(at, 12);
    if (at === statedEnd && !bytes.toString("hex").startsWith("1a45dfa3")) return;
    // A chunk from MediaRecorder may end with the first byte of the next block or cluster.
    if (bytes.length === 1 && [SIMPLE_BLOCK, BLOCK_GROUP, CLUSTER >> 24].includes(bytes.readUInt8())) return;
    const { id, length, size } = readElementHeader(Buffer.concat([bytes], 12), 0);
    const body = at + length;
    if (body + (size ?? 0) > file.size) throw file.cutOff("it ends inside a WebM element");
    if (id === SEGMENT) statedEnd = body + (size ?? Infinity);
    if (id === SEGMENT || id === CLUSTER) at = body;
    else if (size !== undefined && SKIPPED.includes(id)) at = body + size;
    else if (size !== undefined && size <= MAX_ELEMENT_BYTES && READ.includes(id)) {
      at = body + size;
      yield { id, body: await file.read(body, size), share: at / file.size };
    } else throw file.damaged(`there is no WebM element at byte ${at}`);
  }
}

async function openTrack(file: AudioFile, tracks: Buffer) {
  const entries = children(tracks, FIELD.trackEntry);
  const entry = entries.find((candidate) => readUnsigned(field(candidate, "trackType")) === AUDIO);
  if (!entry) throw file.invalid("has no audio track.");
  const codec = /^A_(OPUS|VORBIS)\0*$/.exec(field(entry, "codecId").toString("latin1"))?.[1];
  if (!codec || field(entry, "contentEncodings").length > 0) {
    throw new ForeignFormat("a WebM or Matroska file with neither plain Opus nor Vorbis");
  }
  const setup = field(entry, "codecPrivate");
  const headers = codec === "OPUS" ? [setup] : unlace(setup, XIPH_LACING);
  const decode = await openCodec(file, codec === "OPUS" ? "opus" : "vorbis", headers);
  const numbers = entries.map((each) => readUnsigned(field(each, "trackNumber")));
  return { decode, numbers, number: numbers[entries.indexOf(entry)] };
}

async function* readBlocks(file: AudioFile, start: number): AsyncGenerator<Decoded> {
  let track: Awaited<ReturnType<typeof openTrack>> | undefined;
  let tick = 0.001;
  let totalSeconds: number | undefined;
  let clusterTime = 0;
  /** The time in the file that the samples so far reach. */
  let reached: number | undefined;
  for await (const { id, body, share } of elements(file, start)) {
    if (id === INFO) {
      tick = (readUnsigned(field(body, "timestampScale")) || 1e6) / 1e9;
      const duration = field(body, "duration");
      const seconds =
        tick * (duration.length === 8 ? duration.readDoubleBE() : duration.length ? duration.readFloatBE() : 0);
      totalSeconds = seconds > tick && Number.isFinite(seconds) && !track ? seconds : undefined;
      reached = undefined;
    } else if (id === TRACKS) track = await openTrack(file, body);
    else if (id === TIMESTAMP) clusterTime = readUnsigned(body);
    else {
      if (!track) throw new ForeignFormat("a Matroska file whose tracks are listed last");
      const block = id === SIMPLE_BLOCK ? body : field(body, "block");
      const { value: number, length } = readVint(block, 0);
      if (!track.numbers.includes(number)) throw new RangeError();
      const time = (clusterTime + block.readInt16BE(length)) * tick;
      reached ??= time;
      if (number !== track.number) continue;
      const packets = unlace(block.subarray(length + 3), (block.readUInt8(length + 2) >> 1) & 3);
      const padding = id === BLOCK_GROUP ? field(body, "discardPadding") : undefined;
      for (const [index, packet] of packets.entries()) {
        const { samples, sampleRate, channels } = track.decode(packet);
        const gap = index === 0 ? time - reached : 0;
        if (gap > MAX_GAP_SECONDS) throw file.damaged(`its times jump by ${Math.round(gap)} seconds`);
        for (let left = gap > MIN_GAP_SECONDS ? Math.round(gap * sampleRate) : 0; left > 0; left -= sampleRate) {
          const silence = new Float32Array(Math.min(left, sampleRate));
          yield { samples: silence, sampleRate, channels: 1, totalSeconds, share };
          reached += silence.length / sampleRate;
        }
        const trimmed = padding?.length && padding.readInt8() >= 0 && index === packets.length - 1;
        const extra = trimmed ? Math.round((readUnsigned(padding) / 1e9) * sampleRate) * channels : 0;
        const heard = samples.subarray(0, Math.max(0, samples.length - extra));
        yield { samples: heard, sampleRate, channels, totalSeconds, share };
        reached += heard.length / channels / sampleRate;
      }
    }
  }
}

/** The first audio track of WebM or Matroska. */
export async function* decodeWebm(file: AudioFile, start: number): AsyncGenerator<Decoded> {
  try {
    yield* readBlocks(file, start);
  } catch (error) {
    throw error instanceof RangeError ? file.damaged("a WebM element is corrupt") : error;
  }
}
