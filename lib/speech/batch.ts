import { type Call, MIN_STEP_SECONDS } from "./call.js";
import { POSITION_SAMPLES, samplesOf } from "./samples.js";
import type { Segment } from "./transcript.js";
import type { Clip } from "./vad/clip.js";
import { FRAME_SAMPLES } from "./vad/frames.js";
import { Packer } from "./vad/packer.js";
import type { WindowDecoder } from "./whisper/decoder.js";
import type { Window } from "./whisper/window.js";

/**
 * How much speech must follow the last timestamp to be worth another pass of the encoder. A model that says it has
 * finished is believed more, since its timestamps are often a little early.
 */
const UNHEARD_SECONDS = { open: 0.25, closed: 1, untimed: 1 };

export function packerFor({ whisper }: WindowDecoder, pauseSeconds: number): Packer {
  return new Packer(Math.floor((whisper.native.windowPositions * POSITION_SAMPLES) / FRAME_SAMPLES), pauseSeconds);
}

/** Takes over `window`, which holds the clip from `offset` on, and goes on with another if the model stops early. */
async function hearClip(decoder: WindowDecoder, clip: Clip, window: Window, offset = 0): Promise<Segment[]> {
  const { prompt, words, vad } = decoder.settings;
  const hear = async () => {
    const heard = await decoder.hear(window, prompt, offset);
    if (!words && !heard.passages.some((passage) => clip.straddles(passage))) return heard;
    return { ...heard, passages: await decoder.addWords(window, heard.passages, offset, offset) };
  };
  const { passages, ending, reached } = await hear().finally(() => window.release());
  const segments = passages.flatMap((passage) => clip.place(passage));
  const next = Math.max(reached, offset + MIN_STEP_SECONDS);
  if (clip.speechAfter(next) < UNHEARD_SECONDS[ending] || (!vad && ending === "closed")) return segments;
  const rest = await decoder.encode(clip.samples.subarray(samplesOf(next)));
  return [...segments, ...(await hearClip(decoder, clip, rest, next))];
}

/** Encodes the clips in turn, decodes them together, and writes each as soon as those before it are written. */
export function transcribeClips(
  { decoder, writer, windows }: Call,
  clips: Clip[],
  minConfidence?: number,
): Promise<void> {
  return windows.hold(clips.length, decoder.signal, async () => {
    const encoded: Window[] = [];
    let ended: Promise<unknown> | undefined;
    try {
      for (const clip of clips) encoded.push(await decoder.encode(clip.samples));
      await decoder.detectLanguage(encoded[0] as Window);
      const results = clips.map((clip, i) => hearClip(decoder, clip, encoded[i] as Window));
      ended = Promise.allSettled(results);
      for (const [i, result] of results.entries()) {
        const segments = await result;
        if (segments.length > 0) decoder.settleLanguage(minConfidence);
        writer.add(segments);
        writer.progress((clips[i] as Clip).origin.end);
      }
    } finally {
      await ended;
      for (const window of encoded) window.release();
    }
  });
}
