// A video file's frames, by two runs of the user's ffmpeg: one lists them without decoding, and one decodes the chosen.

import { type FileHandle, open } from "node:fs/promises";
import { INSTALL } from "../audio/external.js";
import { DEMUXERS } from "../audio/ffmpeg.js";
import { openFile } from "../audio/file.js";
import { runProgram } from "../audio/program.js";
import { diskFailure, Scratch } from "../audio/scratch.js";
import { InferenceError } from "../errors.js";
import { findProgram } from "../find-program.js";
import { checkPixels } from "./image.js";
import { MAX_PIXELS } from "./limits.js";
import type { Bitmap } from "./worker.js";

export interface Video {
  /** Of each frame, in seconds from the first. */
  times: number[];
  /** Frames a second, on average. */
  rate: number;
  /** Upright, for indices that rise. It may be called once. */
  frames(indices: number[]): AsyncIterable<Bitmap>;
}

/** The file comes as a descriptor, so ffmpeg sees no name to read a protocol from. "V" leaves out cover art. */
const INPUT = `-protocol_whitelist file -format_whitelist ${DEMUXERS},gif -i file:/dev/fd/3 -map 0:V:0`;
/** Of a packet that is decoded only for others' sake, as after a cut that was made without encoding again. */
const DISCARDED = 4;
const NO_TIME = -(2 ** 63);
/** More than a day at 30 frames a second. */
const MAX_PACKETS = 3e6;

const invalid = (problem: string) => new InferenceError("INVALID_MEDIA", `The video ${problem}`);

function failure(error = "it gave no reason"): InferenceError {
  if (/matches no streams/.test(error)) return invalid("has no picture track.");
  if (/Decoder .*not found|no decoder found|Unrecognized option/i.test(error)) {
    return new InferenceError("UNSUPPORTED", `This ffmpeg cannot decode it (${error}). Install a full, recent build.`);
  }
  return invalid(
    `is damaged, cut off or no video at all: ffmpeg says "${error}". Pass a whole file, or a list of images.`,
  );
}

async function* run(ffmpeg: string, file: FileHandle, args: string, signal: AbortSignal): AsyncGenerator<Buffer, void> {
  let error: string | undefined;
  let cutOff = false;
  const onLog = (line: string) => {
    const text = line.replace(/^(\[[^\]]+\] )*(file:\/dev\/fd\/3: )?/, "").trim();
    if (/partial file|ended prematurely/.test(text)) [error, cutOff] = [text, true];
    error ||= text;
  };
  const words = `-nostdin -hide_banner -nostats -loglevel error ${args}`.split(/\s+/);
  const succeeded = yield* runProgram(ffmpeg, words, { signal, input: file.fd, onLog });
  if (!succeeded || cutOff) throw failure(error);
}

/** Reads the "framecrc" format: comments, then a line of stream, dts, pts, duration, size, sum and flags for each packet. */
async function listFrames(output: AsyncIterable<Buffer>): Promise<Pick<Video, "times" | "rate">> {
  const ticks: number[] = [];
  let [numerator, denominator, end, unfinished] = [1, 1, -Infinity, ""];
  for await (const bytes of output) {
    const lines = (unfinished + bytes).split("\n");
    unfinished = lines.pop() as string;
    for (const line of lines) {
      const [, key, first, second] = /^#(tb|dimensions) 0: (\d+)[/x](\d+)/.exec(line) ?? [];
      if (key === "tb") [numerator, denominator] = [Number(first), Number(second)];
      if (key === "dimensions") checkPixels({ width: Number(first), height: Number(second) });
      if (line.startsWith("#") || Number(/F=(0x\w+)/.exec(line)?.[1]) & DISCARDED) continue;
      const [, decoded = 0, shown = 0, duration = 0] = line.split(",").map(Number);
      const tick = shown === NO_TIME ? decoded : shown;
      end = Math.max(end, tick + duration);
      if (ticks.push(tick) > MAX_PACKETS) throw invalid(`has more than ${MAX_PACKETS} frames. Cut it shorter.`);
    }
  }
  const sorted = Float64Array.from(ticks).sort();
  const [start, last] = [sorted[0], sorted.at(-1)];
  if (start === undefined || last === undefined) throw invalid("has no frames. Check that it was saved.");
  // MediaRecorder states no durations.
  const span = end > last ? end - start : ((last - start) * ticks.length) / (ticks.length - 1) || 1;
  return {
    times: Array.from(sorted, (tick) => ((tick - start) * numerator) / denominator),
    rate: (ticks.length * denominator) / (span * numerator),
  };
}

/** An expression for `values[selected_n]`. It is a tree, since ffmpeg limits how deep one may nest. */
function lookUp(values: string[], from = 0, to = values.length): string {
  if (to - from === 1) return values[from] as string;
  const middle = (from + to) >> 1;
  return `if(lt(selected_n,${middle}),${lookUp(values, from, middle)},${lookUp(values, middle, to)})`;
}

/** By time and not by number, since not every packet gives a frame. One a second comes out, so none is repeated. */
function selection(times: number[], indices: number[]): string {
  const thresholds = indices.map((i) => (((times[i - 1] ?? -1) + (times[i] as number)) / 2).toFixed(6));
  return `-vf select='gte(t-start_t,${lookUp(thresholds)})',setpts=N/TB,scale -r 1 -frames:v ${indices.length}`;
}

async function* readPpms(output: AsyncIterable<Buffer>): AsyncGenerator<Bitmap> {
  let pending: Buffer = Buffer.alloc(0);
  let frame: Bitmap | undefined;
  let filled = 0;
  for await (const bytes of output) {
    pending = pending.length > 0 ? Buffer.concat([pending, bytes]) : bytes;
    for (;;) {
      if (!frame) {
        const header = /^P6\n(\d+) (\d+)\n255\n/.exec(pending.toString("latin1", 0, 32));
        if (!header) break;
        const size = { width: Number(header[1]), height: Number(header[2]) };
        checkPixels(size);
        frame = { ...size, pixels: new Uint8Array(3 * size.width * size.height), colours: "rgb" };
        [pending, filled] = [pending.subarray(header[0].length), 0];
      }
      const copied = pending.copy(frame.pixels, filled);
      [pending, filled] = [pending.subarray(copied), filled + copied];
      if (filled < frame.pixels.length) break;
      yield frame;
      frame = undefined;
    }
  }
}

export async function withVideo<T>(
  origin: { path: string } | { bytes: Uint8Array },
  signal: AbortSignal,
  work: (video: Video) => Promise<T>,
): Promise<T> {
  const ffmpeg = await findProgram("ffmpeg");
  if (!ffmpeg) {
    throw new InferenceError(
      "UNSUPPORTED",
      `A video file needs another program. ${INSTALL}, or pass a list of frames.`,
    );
  }
  const scratch = new Scratch();
  // One for each run: on a Mac they would share a position.
  const handles: FileHandle[] = [];
  try {
    const path = "path" in origin ? origin.path : await scratch.copy(await openFile(origin), signal);
    while (handles.length < 2) handles.push(await open(path).catch(diskFailure));
    await scratch.remove();
    const [listed, decoded] = handles as [FileHandle, FileHandle];
    const limit = `-max_pixels ${MAX_PIXELS}`;
    const { times, rate } = await listFrames(
      run(ffmpeg, listed, `${limit} ${INPUT} -c copy -f framecrc pipe:1`, signal),
    );
    // A new filter graph, as for a change of size, would start the selection again.
    const decoding = (indices: number[]) =>
      `-xerror ${limit} -reinit_filter 0 ${INPUT} ${selection(times, indices)} -pix_fmt rgb24 -c:v ppm -f image2pipe pipe:1`;
    return await work({ times, rate, frames: (indices) => readPpms(run(ffmpeg, decoded, decoding(indices), signal)) });
  } finally {
    for (const handle of handles) await handle.close();
    await scratch.remove();
  }
}
