import type { Handle } from "../../addon/handles.js";
import { joinSamples } from "../../audio/index.js";
import { release, runJob, withAddon } from "../../native.js";
import { assetFile } from "../../package-files.js";
import { secondsOf } from "../samples.js";

export const FRAME_SAMPLES = 512;
export const FRAME_SECONDS = secondsOf(FRAME_SAMPLES);
const MAX_FRAMES_PER_JOB = 900;
const WEIGHTS = "silero_vad_16k.safetensors";

/** 32 ms of audio. A recording's last may be shorter. */
export interface Frame {
  /** In samples of the recording. */
  start: number;
  samples: Float32Array;
  /** That it holds speech. */
  chance: number;
}

/** Whole frames only, except in the last block. */
async function* blocksOf(chunks: AsyncIterable<Float32Array>): AsyncGenerator<Float32Array> {
  let rest: Float32Array = new Float32Array(0);
  for await (const chunk of chunks) {
    rest = joinSamples([rest, chunk]);
    while (rest.length >= FRAME_SAMPLES) {
      const length = Math.min(Math.floor(rest.length / FRAME_SAMPLES), MAX_FRAMES_PER_JOB) * FRAME_SAMPLES;
      yield rest.subarray(0, length);
      rest = rest.subarray(length);
    }
  }
  if (rest.length > 0) yield rest;
}

function detect(detector: Handle<"detector">, block: Float32Array, signal: AbortSignal): Promise<Float32Array> {
  const whole =
    block.length < FRAME_SAMPLES ? joinSamples([block, new Float32Array(FRAME_SAMPLES - block.length)]) : block;
  return runJob((addon, address) => addon.detect(...address, detector, whole), { signal });
}

/** The frames of each chunk, judged by Silero. Without `vad`, every frame counts as speech. */
export async function* framesOf(
  chunks: AsyncIterable<Float32Array>,
  vad: boolean,
  signal: AbortSignal,
): AsyncGenerator<Frame[]> {
  const detector = vad ? withAddon((addon) => addon.openDetector(assetFile(WEIGHTS))) : undefined;
  try {
    let start = 0;
    for await (const block of blocksOf(chunks)) {
      const chances = detector && (await detect(detector, block, signal));
      yield Array.from({ length: Math.ceil(block.length / FRAME_SAMPLES) }, (_, i) => ({
        start: start + i * FRAME_SAMPLES,
        // A copy, or one frame of speech would keep a whole block of silence.
        samples: block.slice(i * FRAME_SAMPLES, (i + 1) * FRAME_SAMPLES),
        chance: chances?.[i] ?? 1,
      }));
      start += block.length;
    }
  } finally {
    if (detector) release(detector);
  }
}
