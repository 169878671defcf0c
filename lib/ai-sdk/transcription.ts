import {
  InferenceError,
  type LiveAudio,
  type Segment,
  type TranscribeOptions,
  type Transcriber,
  type Transcript,
  type TranscriptEvent,
} from "../index.js";
import { bytesOf, type Call, headerWarnings, identity, ownOptions } from "./common.js";
import type { Handle } from "./pool.js";
import { toReadable } from "./readable.js";
import type {
  TranscriptionModelV4,
  TranscriptionModelV4StreamOptions,
  TranscriptionModelV4StreamPart,
} from "./spec.js";

/** `providerOptions.mlx` for a transcription model. */
export type MlxTranscriptionOptions = Pick<
  TranscribeOptions,
  "language" | "task" | "prompt" | "beams" | "vad" | "fitWindow"
>;

const optionsOf = (call: Call) =>
  ownOptions<MlxTranscriptionOptions>(call, ["language", "task", "prompt", "beams", "vad", "fitWindow"]);

const timed = ({ text, start, end }: Segment) => ({ text, startSecond: start, endSecond: end });

function summaryOf({ text, segments, language, duration }: Transcript) {
  const known = language === "und" ? undefined : language;
  return { text, segments: segments.map(timed), language: known, durationInSeconds: duration };
}

/** A chunk may end in the middle of a sample. */
async function* samplesOf(chunks: AsyncIterable<Uint8Array | string>): AsyncGenerator<Int16Array> {
  let rest: Uint8Array = new Uint8Array(0);
  for await (const chunk of chunks) {
    const bytes = new Uint8Array(Buffer.concat([rest, bytesOf(chunk)]));
    const samples = new Int16Array(bytes.buffer, 0, bytes.length >> 1);
    rest = bytes.subarray(samples.byteLength);
    yield samples;
  }
}

function liveAudioOf({ audio, inputAudioFormat: { type, rate } }: TranscriptionModelV4StreamOptions): LiveAudio {
  if (type === "audio/pcm" && rate !== undefined) return { chunks: samplesOf(audio), sampleRate: rate };
  const expected = 'Live audio must be 16-bit mono samples, with the inputAudioFormat { type: "audio/pcm", rate }.';
  throw new InferenceError("UNSUPPORTED", `${expected} Convert it, or pass a whole file to transcribe.`);
}

function partsOf(event: TranscriptEvent): TranscriptionModelV4StreamPart[] {
  if (event.type === "partial") return [{ type: "transcript-partial", text: event.text }];
  if (event.type === "segment") return [{ type: "transcript-final", ...timed(event.segment) }];
  return [{ type: "finish", ...summaryOf(event.transcript) }];
}

export function transcriptionModel(handle: Handle<Transcriber>): TranscriptionModelV4 {
  return {
    ...identity(handle.id),
    async doGenerate(call) {
      const { abortSignal: signal } = call;
      const options = { ...optionsOf(call), words: call.timestampGranularities?.includes("word"), signal };
      const response = { timestamp: new Date(), modelId: handle.id };
      const transcript = await (await handle.get(signal)).transcribe(bytesOf(call.audio), options);
      return {
        ...summaryOf(transcript),
        ...(options.words && { words: transcript.segments.flatMap(({ words = [] }) => words.map(timed)) }),
        warnings: headerWarnings(call),
        response,
      };
    },
    async doStream(call) {
      const options = { ...optionsOf(call), signal: call.abortSignal };
      const audio = liveAudioOf(call);
      const events = (await handle.get(call.abortSignal)).stream(audio, options);
      const stream = toReadable<TranscriptEvent, TranscriptionModelV4StreamPart>(
        events,
        {
          start: () => [{ type: "stream-start", warnings: headerWarnings(call) }],
          take: partsOf,
          fail: (error) => [{ type: "error", error }],
        },
        call,
      );
      return { stream, response: { timestamp: new Date(), modelId: handle.id } };
    },
  };
}
