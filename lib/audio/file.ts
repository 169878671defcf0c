import { open, stat } from "node:fs/promises";
import { InferenceError, messageOf } from "../errors.js";
import { findOutlier, MAX_CHANNELS, MAX_RATE, MIN_RATE } from "./pcm.js";

/** Where a file's bytes are. */
export type Origin = { path: string } | { bytes: Uint8Array } | { blob: Blob };

const BLOCK_BYTES = 256 * 1024;
const REPAIR = "Get a whole copy, or save what is left with: ffmpeg -i FILE repaired.wav";

/** Thrown by a decoder that finds a codec it lacks. The message names the format. */
export class ForeignFormat extends Error {}

/** A recording's bytes, read a block at a time, and the errors that name it. */
export class AudioFile {
  #block: Buffer = Buffer.alloc(0);
  #blockStart = 0;

  constructor(
    readonly name: string,
    readonly size: number,
    readonly fetch: (start: number, length: number) => Promise<Uint8Array>,
    readonly close: () => Promise<void> = async () => {},
  ) {}

  /** Fewer bytes only at the end of the file. They stay valid, and must not be changed. */
  async read(start: number, length: number): Promise<Buffer> {
    const end = Math.min(start + length, this.size);
    if (start >= end) return Buffer.alloc(0);
    if (start < this.#blockStart || end > this.#blockStart + this.#block.length) {
      const wanted = Math.min(Math.max(BLOCK_BYTES, 2 * length), this.size - start);
      const bytes = await this.fetch(start, wanted);
      if (bytes.length < wanted) throw this.cutOff("it shrank while it was being read");
      this.#block = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      this.#blockStart = start;
    }
    return this.#block.subarray(start - this.#blockStart, end - this.#blockStart);
  }

  /** All of the bytes, or an error that says which `part` the file ends in. */
  async readAll(start: number, length: number, part: string): Promise<Buffer> {
    if (start + length > this.size) throw this.cutOff(`it ends inside ${part}`);
    return this.read(start, length);
  }

  async text(start: number, length: number): Promise<string> {
    return (await this.read(start, length)).toString("latin1");
  }

  invalid(problem: string): InferenceError {
    return new InferenceError("INVALID_MEDIA", `${this.name} ${problem}`);
  }

  damaged(sign: string): InferenceError {
    return this.invalid(`is damaged: ${sign}. ${REPAIR}`);
  }

  cutOff(sign: string): InferenceError {
    return this.invalid(`is cut off: ${sign}. ${REPAIR}`);
  }

  unrecognised(detail: string): InferenceError {
    const causes =
      "Raw samples need { samples, sampleRate }, and MediaRecorder's chunks must be joined from the first.";
    return this.invalid(`does not start like any audio or video file. ${causes} ${detail}`);
  }

  checkLayout(sampleRate: number, channels: number): void {
    if (sampleRate >= MIN_RATE && sampleRate <= MAX_RATE && channels >= 1 && channels <= MAX_CHANNELS) return;
    const limits = `1 to ${MAX_CHANNELS} channels at ${MIN_RATE} to ${MAX_RATE} Hz`;
    throw this.invalid(`states ${channels} channels at ${sampleRate} Hz, but audio must have ${limits}.`);
  }

  checkSamples(samples: Float32Array): Float32Array {
    const at = findOutlier(samples);
    if (at < 0) return samples;
    throw this.invalid(`holds the sample ${samples[at]}. Save it with finite samples on a scale of -1 to 1.`);
  }
}

function readFailure(name: string, cause: unknown): InferenceError {
  if (cause instanceof InferenceError) return cause;
  const { code } = cause as NodeJS.ErrnoException;
  if (code === "ENOENT" || code === "ENOTDIR" || code === "ENAMETOOLONG") {
    const advice = "A string is a path: nothing is fetched, and a file: URL must be a URL object.";
    return new InferenceError("NOT_FOUND", `There is no file ${name.slice(0, 1000)}. ${advice}`, { cause });
  }
  return new InferenceError("IO_FAILED", `Cannot read ${name}: ${messageOf(cause)}`, { cause });
}

async function openPath(path: string): Promise<AudioFile> {
  // Before it is opened, since opening a pipe can wait for ever.
  const stats = await stat(path);
  if (!stats.isFile()) {
    const problem = stats.isDirectory()
      ? "a folder. Name a file in it"
      : "a pipe or a device. Read it, and pass the bytes";
    throw new InferenceError("INVALID_ARGUMENT", `${path} is ${problem}.`);
  }
  const handle = await open(path);
  const fetch = async (start: number, length: number) => {
    try {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafeSlow(length), 0, length, start);
      return buffer.subarray(0, bytesRead);
    } catch (cause) {
      throw readFailure(path, cause);
    }
  };
  return new AudioFile(path, stats.size, fetch, () => handle.close());
}

export async function openFile(origin: Origin): Promise<AudioFile> {
  if ("path" in origin) return openPath(origin.path).catch((cause) => Promise.reject(readFailure(origin.path, cause)));
  if ("bytes" in origin) {
    const { bytes } = origin;
    return new AudioFile("The audio", bytes.length, async (start, length) => bytes.subarray(start, start + length));
  }
  return new AudioFile("The audio", origin.blob.size, async (start, length) => {
    try {
      return new Uint8Array(await origin.blob.slice(start, start + length).arrayBuffer());
    } catch (cause) {
      throw readFailure("the audio's Blob", cause);
    }
  });
}
