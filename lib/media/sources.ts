// Knows a part by its content, at much less cost than decoding it.

import { checkAudio, type Media } from "../audio/input.js";
import { bytesOf, hashOf, naming, pathOf, statFile } from "./files.js";
import { openImage } from "./image.js";
import type { AudioPart, ImagePart, VideoPart } from "./parts.js";
import {
  type Job,
  type Prepared,
  pickFrames,
  prepareAudio,
  prepareImage,
  prepareList,
  prepareVideo,
} from "./prepare.js";
import type { Rules } from "./rules.js";
import { withVideo } from "./video.js";

/** What tells a part from all others, and how to decode it if it is new. */
export interface Source {
  identity: unknown[];
  prepare(job: Job): Promise<Prepared>;
}

export async function imageSource(
  { image, maxTokens = Infinity }: ImagePart,
  rules: Rules["image"],
  signal: AbortSignal,
): Promise<Source> {
  const bytes = await bytesOf(image, signal);
  return { identity: [await hashOf(bytes), maxTokens], prepare: (job) => prepareImage(bytes, maxTokens, rules, job) };
}

export async function audioSource({ audio }: AudioPart, rules: Rules["audio"], signal: AbortSignal): Promise<Source> {
  if (typeof audio === "object" && "samples" in audio) {
    const { samples, sampleRate, channels } = audio;
    return {
      identity: [await hashOf(samples), samples.length, sampleRate, channels],
      prepare: (job) => prepareAudio(checkAudio(audio, "audio"), rules, job),
    };
  }
  const bytes = await bytesOf(audio, signal);
  return {
    identity: [await hashOf(bytes)],
    prepare: (job) => prepareAudio({ live: false, origin: { bytes } }, rules, job),
  };
}

async function listSource(
  list: readonly Media[],
  options: VideoPart,
  rules: Rules["video"],
  signal: AbortSignal,
): Promise<Source> {
  const indices = pickFrames(list.length, Infinity, options, rules);
  const withFrame = <T>(index: number, work: (bytes: Uint8Array) => Promise<T>) =>
    naming(`video[${index}]`, list[index], async () => work(await bytesOf(list[index] as Media, signal)));
  const hashes: string[] = [];
  for (const index of indices) hashes.push(await withFrame(index, hashOf));
  async function* bitmaps() {
    for (const index of indices) yield await withFrame(index, async (bytes) => (await openImage(bytes)).decode());
  }
  return { identity: [indices, hashes], prepare: (job) => prepareList(bitmaps(), indices, options, rules, job) };
}

/** A file on disk may be too large to hash for each question, so any change of it is told by its times. */
async function fileSource(
  file: Media,
  options: VideoPart,
  rules: Rules["video"],
  signal: AbortSignal,
): Promise<Source> {
  const path = pathOf(file);
  const origin = path ? { path } : { bytes: await bytesOf(file, signal) };
  const stats = path && (await statFile(path));
  return {
    identity: stats
      ? [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].map(String)
      : [await hashOf(origin.bytes as Uint8Array)],
    prepare: (job) => withVideo(origin, job.signal, (video) => prepareVideo(video, options, rules, job)),
  };
}

export async function videoSource(part: VideoPart, rules: Rules["video"], signal: AbortSignal): Promise<Source> {
  const { video, fps, maxFrames, maxTokens } = part;
  const source = await (Array.isArray(video)
    ? listSource(video, part, rules, signal)
    : fileSource(video as Media, part, rules, signal));
  return { ...source, identity: [...source.identity, fps, maxFrames, maxTokens] };
}
