import { abortable } from "../../abort.js";
import { type Audio, checkAudio, openAudio } from "../../audio/index.js";
import { abortSignal, checkOptions, number } from "../../checks.js";
import type { Abortable } from "../../hub/index.js";
import { Slots } from "../../slots.js";
import { samplesOf, secondsOf } from "../samples.js";
import { framesOf } from "./frames.js";
import { SpeechTracker } from "./tracker.js";

export interface DetectSpeechOptions extends Abortable {
  /** The chance of speech, from 0 to 1, at which a span starts. Default 0.5. */
  threshold?: number | undefined;
}

export interface SpeechSpan {
  start: number;
  end: number;
}

// Silero's defaults. Two paddings are shorter than any silence between spans, so spans never meet.
const MIN_SPEECH = samplesOf(0.25);
const PADDING = samplesOf(0.03);

/** Each open recording has a decoder, and perhaps a thread or a child process. */
const recordings = new Slots(8);

/** Speech spans in seconds, by Silero VAD. */
export async function detectSpeech(audio: Audio, options?: DetectSpeechOptions): Promise<SpeechSpan[]> {
  const checked = checkOptions(options, { threshold: number(0, 1), signal: abortSignal }, "detectSpeech");
  const source = checkAudio(audio, "audio");
  const detect = async (signal: AbortSignal) => {
    const stream = openAudio(source, signal);
    const tracker = new SpeechTracker(checked.threshold);
    const spans: SpeechSpan[] = [];
    for await (const frames of framesOf(stream.chunks, true, signal)) {
      spans.push(...frames.flatMap((frame) => tracker.push(frame) ?? []));
    }
    if (tracker.startedAt !== undefined) spans.push({ start: tracker.startedAt, end: samplesOf(stream.totalSeconds) });
    return spans
      .filter(({ start, end }) => end - start > MIN_SPEECH)
      .map(({ start, end }) => ({
        start: secondsOf(Math.max(0, start - PADDING)),
        end: Math.min(secondsOf(end + PADDING), stream.totalSeconds),
      }));
  };
  return abortable([checked.signal], (signal) => recordings.hold(1, signal, () => detect(signal)));
}
