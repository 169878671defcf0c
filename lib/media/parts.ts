import { types } from "node:util";
import { checkAudio, checkOrigin, type Media, payloadStart, type Samples } from "../audio/input.js";
import { type Check, checkOptions, integer, invalid, isRecord, listOf, number } from "../checks.js";
import { InferenceError } from "../errors.js";
import { MAX_FILES, MAX_FRAMES, MAX_PROMPT_BYTES } from "./limits.js";

export interface ImagePart {
  type: "image";
  /** PNG, JPEG, WebP, or the first frame of a GIF. */
  image: Media;
  /** Shrink it until it takes at most this many placeholder tokens. Default: the size that the checkpoint asks for. */
  maxTokens?: number | undefined;
}

export interface AudioPart {
  type: "audio";
  /** At most 30 seconds, in any format that can be transcribed. */
  audio: Media | Samples;
}

export interface VideoPart {
  type: "video";
  /** A file, which needs ffmpeg, or its frames as images. The sound is not heard. */
  video: Media | readonly Media[];
  /** Frames a second: those to take from a file (default: the checkpoint's), or the rate of a list (default 2). */
  fps?: number | undefined;
  /** Keep at most this many frames, evenly spread. The checkpoint's own limit holds too. */
  maxFrames?: number | undefined;
  /** As for an image, for each frame. Qwen takes frames in pairs, which count as one. */
  maxTokens?: number | undefined;
}

export type MediaPart = ImagePart | AudioPart | VideoPart;

const FORMS = "a file's bytes in a Uint8Array or a Blob, a data: URL, or a file: URL object";
const maxTokens = integer(1, 2 ** 24);

/** Checks and copies the media parts of one list of messages, and counts them towards its limits. */
export function mediaPartChecker() {
  let [files, bytes] = [0, 0];
  const count = (size: number, name: string) => {
    files++;
    bytes += size;
    if (files <= MAX_FILES && bytes <= MAX_PROMPT_BYTES) return;
    const limits = `${MAX_FILES} files and frames, and ${MAX_PROMPT_BYTES / 1e9} GB of their bytes`;
    throw new InferenceError("INVALID_ARGUMENT", `With ${name}, the prompt has more than ${limits}. Send less.`);
  };

  const media: Check<Media> = (value, name) => {
    const tag = (value as { [Symbol.toStringTag]?: unknown } | null)?.[Symbol.toStringTag];
    if (types.isUint8Array(value)) {
      count(value.length, name);
      return new Uint8Array(value.length > 0 ? value : []);
    }
    if (tag === "Blob" || tag === "File") {
      count((value as Blob).size, name);
      return value as Blob;
    }
    const href = tag === "URL" ? (value as URL).href : value;
    if (typeof href === "string" && href.startsWith("data:")) {
      count(0.75 * (href.length - payloadStart(href, name)), name);
      return href as Media;
    }
    if (tag !== "URL") {
      throw invalid(
        name,
        typeof value === "string" ? `${FORMS}, as from pathToFileURL: nothing is fetched` : FORMS,
        value,
      );
    }
    checkOrigin(value, name);
    count(0, name);
    return new URL(href as string);
  };

  const sound: Check<AudioPart["audio"]> = (value, name) => {
    if (!isRecord(value) || !("samples" in value || "chunks" in value)) return media(value, name);
    const { samples, sampleRate, channels } = checkAudio(value, name) as Required<Samples>;
    count(samples.byteLength, name);
    return { samples, sampleRate, channels };
  };

  const video: Check<VideoPart["video"]> = (value, name) => {
    if (!Array.isArray(value)) return media(value, name);
    if (value.length === 0) throw invalid(name, "a file, or at least one frame", value);
    return listOf(media, MAX_FILES)(value, name);
  };

  const rules: Record<MediaPart["type"], Record<string, Check<unknown>>> = {
    image: { image: media, maxTokens },
    audio: { audio: sound },
    video: { video, fps: number(0.001, 1000), maxFrames: integer(1, MAX_FRAMES), maxTokens },
  };
  return (type: MediaPart["type"], fields: Record<string, unknown>, name: string): MediaPart => {
    const named = Object.entries(rules[type]).map(([key, rule]) => [
      key,
      (value: unknown) => rule(value, `${name}.${key}`),
    ]);
    const part = checkOptions(fields, { type: () => type, ...Object.fromEntries(named) }, name);
    if (part[type] === undefined) throw invalid(`${name}.${type}`, FORMS, undefined);
    return part as unknown as MediaPart;
  };
}
