import { setImmediate } from "node:timers/promises";
import { abortable, onAbort } from "../abort.js";
import { InferenceError } from "../errors.js";
import { decode } from "./decode.js";
import type { CheckedAudio } from "./input.js";
import { SAMPLE_RATE } from "./pcm.js";

export type { Audio, CheckedAudio, LiveAudio, Media, Samples } from "./input.js";
export { checkAudio, checkAudioOrLive } from "./input.js";
export { joinSamples, SAMPLE_RATE } from "./pcm.js";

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

/** Work on this thread pauses for the event loop after so long. */
const TURN_MS = 2;

/** Does nothing, and so throws nothing, until the first read. */
export function openAudio(audio: CheckedAudio, signal: AbortSignal): AudioStream {
  const stop = new AbortController();
  let totalSeconds = 0;
  let used = false;

  async function* read(): AsyncGenerator<Float32Array, void> {
    // The reader may never come back after an abort.
    const release = onAbort(signal, () => void close().catch(() => {}));
    let length = 0;
    let turnStart = performance.now();
    try {
      for await (const piece of decode(audio, stop.signal)) {
        length += piece.samples.length;
        totalSeconds = Math.max(piece.totalSeconds, length / SAMPLE_RATE);
        if (piece.samples.length > 0) yield piece.samples;
        if (performance.now() - turnStart > TURN_MS) {
          await setImmediate();
          turnStart = performance.now();
        }
        stop.signal.throwIfAborted();
      }
      totalSeconds = length / SAMPLE_RATE;
    } catch (error) {
      if (!stop.signal.aborted) throw error;
    } finally {
      release();
    }
  }
  const pieces = read();

  // A generator would not see `return` until a read that is waiting had ended.
  function close() {
    stop.abort();
    return pieces.return();
  }

  return {
    get totalSeconds() {
      return totalSeconds;
    },
    chunks: {
      [Symbol.asyncIterator]() {
        if (used) throw new InferenceError("INVALID_ARGUMENT", "An audio stream can be read only once.");
        used = true;
        return { next: () => abortable([signal], () => pieces.next()), return: close };
      },
    },
  };
}
