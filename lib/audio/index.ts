import { InferenceError } from "../errors.js";
import type { CheckedAudio } from "./input.js";

export type { Audio, CheckedAudio, LiveAudio, Media, Samples } from "./input.js";
export { checkAudio, checkAudioOrLive } from "./input.js";
export { SAMPLE_RATE } from "./pcm.js";

export interface AudioStream {
  /**
   * The best estimate so far: from the header where that can be trusted, else from the share of the bytes consumed. It is
   * never less than what has been yielded, and exact at the end. For live input, it is what has arrived.
   */
  readonly totalSeconds: number;
  /**
   * 16 kHz mono, decoded as it is read, in pieces of a few seconds at most, which the reader owns. Leaving the loop or
   * aborting frees the thread, file and child process, and ends live input without waiting for it.
   */
  readonly chunks: AsyncIterable<Float32Array>;
}

/** Does nothing, and so throws nothing, until the first read. */
export function openAudio(_audio: CheckedAudio, _signal: AbortSignal): AudioStream {
  const next = () => Promise.reject(new InferenceError("UNSUPPORTED", "This version decodes no audio."));
  return { totalSeconds: 0, chunks: { [Symbol.asyncIterator]: () => ({ next }) } };
}
