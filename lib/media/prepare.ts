// From a file to the items that the engine takes.

import { createHash } from "node:crypto";
import type { PictureItem, SoundItem } from "../addon/media.js";
import { type CheckedAudio, joinSamples, openAudio, SAMPLE_RATE } from "../audio/index.js";
import { InferenceError } from "../errors.js";
import { hashOf } from "./files.js";
import { openImage } from "./image.js";
import { MAX_SECONDS } from "./limits.js";
import type { VideoPart } from "./parts.js";
import type { AudioRules, ImageRules, Look, Runs, VideoRules } from "./rules.js";
import type { Video } from "./video.js";
import type { Bitmap, Request, Resizing, Tile } from "./worker.js";

export type Item = Omit<PictureItem, "start"> | Omit<SoundItem, "start">;

/** An item for each of its runs. */
export interface Prepared extends Runs {
  items: Item[];
}

export interface Job {
  signal: AbortSignal;
  /** Throws if the prompt has no room for it. It is called before the pixels are decoded. */
  admit(runs: Runs): void;
  resize(request: Request): Promise<Tile[]>;
}

type VideoOptions = Omit<VideoPart, "type" | "video">;

/** Qwen's own rate of sampling. */
const LIST_FPS = 2;

const keyOf = (...facts: unknown[]) => createHash("sha256").update(JSON.stringify(facts)).digest();

/** The key is of the final pixels, so it holds for any file that gives them, and across restarts. */
function itemOf(frames: Tile[], length: number, { mean, std }: Look): Item {
  const { height, width, pixels } = frames[0] as Tile;
  return {
    kind: "picture",
    length,
    key: keyOf(mean, std, height, width, ...frames.map(({ hash }) => hash)),
    pixels: frames.length === 1 ? pixels : Buffer.concat(frames.map((frame) => frame.pixels)),
    frames: frames.length,
    height,
    width,
    mean,
    std,
  };
}

export async function prepareImage(
  bytes: Uint8Array,
  maxTokens: number,
  rules: ImageRules,
  job: Job,
): Promise<Prepared> {
  const image = await openImage(bytes);
  const { sizes, tile, ...runs } = rules.layout(image, maxTokens);
  job.admit(runs);
  job.signal.throwIfAborted();
  const tiles = await job.resize({ bitmap: await image.decode(), sizes, tile, kernel: rules.kernel });
  return { ...runs, items: tiles.map((one) => itemOf([one], runs.length, rules)) };
}

/** Every frame takes the size that the first is given. */
async function prepareFrames(
  bitmaps: AsyncIterable<Bitmap>,
  seconds: number[],
  { maxTokens = Infinity }: VideoOptions,
  rules: VideoRules,
  job: Job,
): Promise<Prepared> {
  let layout: (Runs & Resizing) | undefined;
  const frames: Tile[] = [];
  for await (const bitmap of bitmaps) {
    layout ??= rules.layout(bitmap, seconds, maxTokens);
    job.admit(layout);
    frames.push(...(await job.resize({ bitmap, sizes: layout.sizes, kernel: rules.kernel })));
  }
  // A stream may end in a packet that gives no frame.
  if (!layout || frames.length < seconds.length - 1) {
    const fault = `The video is damaged: only ${frames.length} of the ${seconds.length} frames to be taken decode.`;
    throw new InferenceError("INVALID_MEDIA", `${fault} Get a whole copy.`);
  }
  const { expansion, count, length } = layout;
  const groupAt = (first: number) =>
    Array.from({ length: rules.group }, (_, i) => frames[Math.min(first + i, frames.length - 1)] as Tile);
  const items = Array.from({ length: count }, (_, i) => itemOf(groupAt(i * rules.group), length, rules));
  return { expansion, count, length, items };
}

/** Which of `total` frames are taken, if `wanted` of them are. */
export function pickFrames(total: number, wanted: number, { maxFrames = Infinity }: VideoOptions, rules: VideoRules) {
  return rules.pick(total, Math.min(total, wanted, maxFrames, rules.maxFrames));
}

/** `indices` are the places in the caller's list of the frames that were picked. */
export function prepareList(
  bitmaps: AsyncIterable<Bitmap>,
  indices: number[],
  options: VideoOptions,
  rules: VideoRules,
  job: Job,
) {
  const seconds = indices.map((index) => index / (options.fps ?? LIST_FPS));
  return prepareFrames(bitmaps, seconds, options, rules, job);
}

export function prepareVideo({ times, rate, frames }: Video, options: VideoOptions, rules: VideoRules, job: Job) {
  const indices = pickFrames(times.length, rules.framesFor(times.length / rate, options.fps), options, rules);
  // transformers takes every rate for steady. Where it is not, as in a screen recording, the true times are kept.
  const isSteady = times.every((time, index) => Math.abs(time * rate - index) < 1);
  const seconds = indices.map((index) => (isSteady ? index / rate : (times[index] as number)));
  return prepareFrames(frames(indices), seconds, options, rules, job);
}

export async function prepareAudio(audio: CheckedAudio, rules: AudioRules, { signal }: Job): Promise<Prepared> {
  const chunks: Float32Array[] = [];
  let heard = 0;
  for await (const chunk of openAudio(audio, signal).chunks) {
    chunks.push(chunk);
    heard += chunk.length;
    if (heard <= MAX_SECONDS * SAMPLE_RATE) continue;
    const advice = "Cut it into several parts, or transcribe it and pass the text.";
    throw new InferenceError(
      "UNSUPPORTED",
      `The audio is longer than the ${MAX_SECONDS} seconds that this model hears at once. ${advice}`,
    );
  }
  const runs = rules.layout(heard);
  if (runs.length === 0) {
    throw new InferenceError("INVALID_MEDIA", "The audio is too short to make a token. Pass more than 10 ms of it.");
  }
  const samples = joinSamples(chunks);
  return { ...runs, items: [{ kind: "sound", length: runs.length, key: keyOf(await hashOf(samples)), samples }] };
}

export function sizeOf({ items }: Prepared): number {
  return items.reduce((sum, item) => sum + (item.kind === "sound" ? item.samples : item.pixels).byteLength, 0);
}
