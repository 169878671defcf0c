import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { anything, checkOptions, integer, invalid, isRecord, satisfying } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import type { Origin } from "./file.js";
import { findOutlier, MAX_CHANNELS, MAX_RATE, MIN_RATE, type Pcm } from "./pcm.js";

/** A file's bytes, a `data:` URL, or a `file:` URL object. So a message parsed from JSON can never name a file; nothing is fetched. */
export type Media = Uint8Array | Blob | URL | `data:${string}`;
/** Interleaved. The rate is always stated, since a wrong guess would be silent. */
export interface Samples {
  samples: Float32Array | Int16Array;
  sampleRate: number;
  channels?: number;
}
/** Interleaved. A chunk may have any length, and its buffer may be reused once the next is asked for. */
export interface LiveAudio {
  chunks: AsyncIterable<Float32Array | Int16Array>;
  sampleRate: number;
  channels?: number;
}
/** Outside messages, a string is a path. */
export type Audio = string | Media | Samples;

export type CheckedAudio =
  | { live: false; origin: Origin }
  | ({ live: false; name: string } & Required<Samples>)
  | ({ live: true; name: string } & Required<LiveAudio>);

const FORMS = "a path, a file: or data: URL, a file's bytes in a Uint8Array or a Blob, or { samples, sampleRate }";

const sampleArray = satisfying<Pcm["samples"]>(
  "a Float32Array or an Int16Array",
  (value) => types.isFloat32Array(value) || types.isInt16Array(value),
);
const asyncIterable = satisfying<LiveAudio["chunks"]>(
  "an async iterable of Float32Array or Int16Array",
  (value) => typeof (value as Partial<LiveAudio["chunks"]> | undefined)?.[Symbol.asyncIterator] === "function",
);

export function copySamples(value: unknown, name: string): Pcm["samples"] {
  if (types.isUint8Array(value)) {
    const advice = "View raw 16-bit bytes as an Int16Array, or pass a whole file's bytes as the audio itself.";
    throw new InferenceError("INVALID_ARGUMENT", `${name} must be a Float32Array or an Int16Array. ${advice}`);
  }
  const samples = sampleArray(value, name);
  if (samples.length === 0) return new Float32Array(0);
  if (types.isInt16Array(samples)) return new Int16Array(samples);
  const copy = new Float32Array(samples);
  const at = findOutlier(copy);
  if (at >= 0) throw invalid(`${name}[${at}]`, "a finite number on a scale of -1 to 1", copy[at]);
  return copy;
}

function checkLayout(value: Record<string, unknown>, data: "samples" | "chunks", name: string) {
  checkOptions(value, { [data]: anything, sampleRate: anything, channels: anything }, name);
  return {
    name: `${name}.${data}`,
    sampleRate: integer(MIN_RATE, MAX_RATE)(value.sampleRate, `${name}.sampleRate`),
    channels: integer(1, MAX_CHANNELS)(value.channels === undefined ? 1 : value.channels, `${name}.channels`),
  };
}

/** Where the base64 of a data: URL starts. */
export function payloadStart(url: string, name: string): number {
  // Not the first comma: browsers write types such as video/webm;codecs=vp8,opus.
  const head = /^.{0,1000}?;base64,/i.exec(url);
  if (!head) throw invalid(name, "a data: URL in base64", url);
  return head[0].length;
}

function fromDataUrl(url: string, name: string): Origin {
  return { bytes: Buffer.from(url.slice(payloadStart(url, name)), "base64") };
}

function fromPath(path: string, name: string): Origin {
  if (!path || path.includes("\0")) throw invalid(name, FORMS, path);
  return { path: resolve(path) };
}

function fromUrl({ href }: URL, name: string): Origin {
  if (href.startsWith("data:")) return fromDataUrl(href, name);
  if (!href.startsWith("file:")) throw invalid(name, "a file: or data: URL, since nothing is fetched", href);
  try {
    return fromPath(fileURLToPath(href), name);
  } catch (cause) {
    throw new InferenceError("INVALID_ARGUMENT", `${name} names no local file: ${messageOf(cause)}`, { cause });
  }
}

export function checkOrigin(value: unknown, name: string): Origin {
  if (typeof value === "string") return value.startsWith("data:") ? fromDataUrl(value, name) : fromPath(value, name);
  if (types.isUint8Array(value)) return { bytes: value.length ? new Uint8Array(value) : new Uint8Array(0) };
  const tag = (value as { [Symbol.toStringTag]?: unknown } | null)?.[Symbol.toStringTag];
  if (tag === "URL") return fromUrl(value as URL, name);
  if (tag === "Blob" || tag === "File") return { blob: value as Blob };
  throw invalid(name, FORMS, value);
}

/** Checks the audio, and copies its bytes or samples, so that the caller may reuse them. */
export function checkAudioOrLive(value: unknown, name: string): CheckedAudio {
  if (isRecord(value) && "chunks" in value) {
    return { live: true, ...checkLayout(value, "chunks", name), chunks: asyncIterable(value.chunks, `${name}.chunks`) };
  }
  if (isRecord(value) && "samples" in value) {
    const layout = checkLayout(value, "samples", name);
    const samples = copySamples(value.samples, layout.name);
    if (samples.length % layout.channels) {
      throw invalid(`${layout.name}.length`, `a multiple of the ${layout.channels} channels`, samples.length);
    }
    return { live: false, ...layout, samples };
  }
  return { live: false, origin: checkOrigin(value, name) };
}

/** The same, for a call that needs a whole recording. */
export function checkAudio(value: unknown, name: string): CheckedAudio {
  if (isRecord(value) && "chunks" in value) {
    const advice = "Give live audio to a transcriber's stream, or join the chunks and pass { samples, sampleRate }.";
    throw new InferenceError("INVALID_ARGUMENT", `${name} must be a whole recording. ${advice}`);
  }
  return checkAudioOrLive(value, name);
}
