// What a family decides about its media. All of it is arithmetic on sizes, so it is known before anything is decoded.

import { InferenceError } from "../errors.js";
import type { Kernel, Size } from "./resample.js";
import type { Resizing } from "./worker.js";

/** How a part appears among a prompt's tokens. */
export interface Runs {
  /** Takes the place of the template's marker. */
  expansion: string;
  /** It has so many runs of the placeholder token, each of this length. */
  count: number;
  length: number;
}

export interface Slot {
  /** The ways in which a template may write such a part. */
  markers: string[];
  /** The placeholder. */
  token: number;
}

/** `mean` and `std` are in the pixels' units, of 0 to 255. */
export interface Look {
  kernel: Kernel;
  mean: number[];
  std: number[];
}

export interface ImageRules extends Slot, Look {
  layout(size: Size, maxTokens: number): Runs & Resizing;
}

export interface VideoRules extends Slot, Look {
  /** How many frames the encoder takes at once. */
  group: number;
  /** The most frames that it takes. */
  maxFrames: number;
  /** How many frames it wants of a file that is so long, or at the caller's rate. */
  framesFor(seconds: number, fps: number | undefined): number;
  /** Which `count` of `total` frames it takes. */
  pick(total: number, count: number): number[];
  layout(size: Size, seconds: number[], maxTokens: number): Runs & Resizing;
}

export interface AudioRules extends Slot {
  layout(samples: number): Runs;
}

export interface Rules {
  image: ImageRules;
  video: VideoRules;
  audio: AudioRules;
}

/** Python's `round`: a half goes to the even neighbour. */
export function roundToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

export function tooFewTokens(maxTokens: number, least: number): InferenceError {
  return new InferenceError("INVALID_ARGUMENT", `maxTokens is ${maxTokens}, but this model needs ${least}. Raise it.`);
}
