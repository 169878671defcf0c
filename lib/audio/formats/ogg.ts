import { type AudioFile, ForeignFormat } from "../file.js";
import type { Decoded } from "../pcm.js";
import { type Page, readLastPage, readPage } from "./ogg-pages.js";
import { type Codec, openCodec, type PacketDecoder } from "./xiph.js";

/** Cover art is inside a header packet. */
const MAX_PACKET_BYTES = 64 * 1024 * 1024;

function codecOf({ body }: Page): Codec | undefined {
  if (body.length >= 19 && body.toString("latin1", 0, 8) === "OpusHead") return "opus";
  return body.toString("latin1", 0, 7) === "\x01vorbis" ? "vorbis" : undefined;
}

/** One logical stream of audio. */
class Track {
  readonly serial: number;
  /** The granule position of the first sample that is heard. */
  readonly origin: number;
  ended = false;
  readonly #headers: Buffer[] = [];
  #decode: PacketDecoder | undefined;
  #parts: Buffer[] = [];
  #sequence: number | undefined;
  #granule: number;

  constructor(
    readonly file: AudioFile,
    readonly codec: Codec,
    first: Page,
  ) {
    this.serial = first.serial;
    this.origin = this.#granule = codec === "opus" ? first.body.readUInt16LE(10) : 0;
  }

  get insidePacket(): boolean {
    return this.#parts.length > 0;
  }

  *#packets(page: Page): Generator<Buffer> {
    if (page.sequence !== (this.#sequence ?? page.sequence))
      throw this.file.damaged("some of its Ogg pages are missing");
    this.#sequence = page.sequence + 1;
    let orphan = page.continued && !this.insidePacket;
    let at = 0;
    for (const size of page.segments) {
      this.#parts.push(page.body.subarray(at, at + size));
      at += size;
      if (this.#parts.length * 255 > MAX_PACKET_BYTES) throw this.file.damaged("an Ogg packet is over 64 MiB");
      if (size === 255) continue;
      const packet = Buffer.concat(this.#parts.splice(0));
      if (!orphan) yield packet;
      orphan = false;
    }
  }

  async *read(page: Page) {
    // The last page's granule position says how much of its audio is real.
    let left = page.last && page.granule > this.#granule ? page.granule - this.#granule : Infinity;
    this.#granule = Math.max(this.#granule, page.granule);
    this.ended = page.last;
    for (const packet of this.#packets(page)) {
      if (this.#decode) {
        const { samples, sampleRate, channels } = this.#decode(packet);
        yield { samples: samples.subarray(0, left * channels), sampleRate, channels };
        left = Math.max(0, left - samples.length / channels);
      } else if (this.#headers.push(packet) === (this.codec === "opus" ? 2 : 3)) {
        this.#decode = await openCodec(this.file, this.codec, this.#headers.splice(0));
        // A capture of a broadcast goes from the headers straight to a later page.
        this.#sequence = undefined;
      }
    }
  }
}

/** The first Opus or Vorbis stream of each link of the chain. */
export async function* decodeOgg(file: AudioFile, start: number): AsyncGenerator<Decoded> {
  const lastPage = await readLastPage(file);
  let track: Track | undefined;
  let links = 0;
  let inHeaders = false;
  for (let at = start; at < file.size; ) {
    if (track?.ended && lastPage && at >= lastPage.end && !(await file.text(at, 4)).startsWith("OggS")) break;
    const page = await readPage(file, at);
    if (page.first && !inHeaders) {
      track = undefined;
      links++;
    }
    inHeaders = page.first;
    const codec = page.first && !track ? codecOf(page) : undefined;
    if (codec) track = new Track(file, codec, page);
    if (!track && !page.first) {
      if (links === 0) throw file.cutOff("the start of its Ogg stream is missing");
      throw new ForeignFormat("an Ogg file with neither Opus nor Vorbis");
    }
    at = page.end;
    if (page.serial !== track?.serial) continue;
    const share = at / file.size;
    // A capture of a broadcast has no last page, and counts from the start of the broadcast.
    const stated =
      links === 1 && lastPage?.last && lastPage.serial === page.serial ? lastPage.granule - track.origin : 0;
    for await (const { samples, sampleRate, channels } of track.read(page)) {
      yield { samples, sampleRate, channels, share, totalSeconds: stated > 0 ? stated / sampleRate : undefined };
    }
  }
  if (track?.insidePacket) throw file.cutOff("it ends inside an Ogg packet");
}
