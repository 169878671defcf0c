import { packerFor, transcribeClips } from "./batch.js";
import type { Call } from "./call.js";
import { secondsOf } from "./samples.js";
import type { Clip } from "./vad/clip.js";
import { framesOf } from "./vad/frames.js";

/** Shorter pauses stay in, since Whisper punctuates by them. */
const PAUSE_SECONDS = 2;

/** A recording with VAD: its speech is packed into windows that do not depend on each other. */
export async function transcribePacked(call: Call): Promise<void> {
  const { audio, decoder, writer } = call;
  const { batchWindows } = decoder.whisper.native;
  const packer = packerFor(decoder, PAUSE_SECONDS);
  const clips: Clip[] = [];
  for await (const frames of framesOf(audio.chunks, true, decoder.signal)) {
    clips.push(...frames.flatMap((frame) => packer.push(frame)));
    while (clips.length >= batchWindows) await transcribeClips(call, clips.splice(0, batchWindows));
    writer.progress(clips[0]?.origin.start ?? secondsOf(packer.heldFrom ?? 0));
  }
  clips.push(...packer.end());
  while (clips.length > 0) await transcribeClips(call, clips.splice(0, batchWindows));
}
