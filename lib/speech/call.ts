import type { AudioStream } from "../audio/index.js";
import type { Slots } from "../slots.js";
import type { TranscriptWriter } from "./transcript.js";
import type { WindowDecoder } from "./whisper/decoder.js";

/** What one transcription works with. */
export interface Call {
  audio: AudioStream;
  decoder: WindowDecoder;
  writer: TranscriptWriter;
  /** One is held for each encoded window. */
  windows: Slots;
}

/** The least by which a loop over windows moves on, and the shortest remainder that is worth a window. */
export const MIN_STEP_SECONDS = 0.2;
