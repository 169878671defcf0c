import { abortable, onAbort } from "../abort.js";
import {
  type Audio,
  type CheckedAudio,
  checkAudio,
  checkAudioOrLive,
  type LiveAudio,
  openAudio,
} from "../audio/index.js";
import { disposed, InferenceError } from "../errors.js";
import type { Resource } from "../model/resource.js";
import { streamOf, type Task } from "../model/stream.js";
import { release, runJob } from "../native.js";
import { Slots } from "../slots.js";
import { transcribeLive } from "./live.js";
import { checkTranscribeOptions, type Settings, type TranscribeOptions } from "./options.js";
import { transcribePacked } from "./packed.js";
import { transcribeSequentially } from "./sequential.js";
import { type Transcript, type TranscriptEvent, TranscriptWriter } from "./transcript.js";
import { WindowDecoder } from "./whisper/decoder.js";
import type { Whisper } from "./whisper/model.js";

export interface TranscriberInfo {
  /** The codes of those that it transcribes. */
  languages: readonly string[];
  translates: boolean;
  /** In memory, after any quantization. */
  weightBytes: number;
  /** "cpu", "metal" or "cuda". */
  device: string;
}

/** Calls may overlap freely: they take turns, a few windows at a time. */
export interface Transcriber extends Resource {
  readonly info: TranscriberInfo;
  transcribe(audio: Audio, options?: TranscribeOptions): Promise<Transcript>;
  /**
   * "partial" text may still change; a "segment" never does. The end of live input flushes. Single-use; starts, and
   * throws, at the first read. Unread events wait in a buffer. Leaving the loop cancels the work.
   */
  stream(audio: Audio | LiveAudio, options?: TranscribeOptions): AsyncIterable<TranscriptEvent>;
}

/** Further recordings wait unopened. */
const MAX_OPEN_RECORDINGS = 8;
const MAX_QUEUE = 10_000;

export class LoadedTranscriber implements Transcriber {
  readonly info: TranscriberInfo;
  readonly #whisper: Whisper;
  readonly #recordings = new Slots(MAX_OPEN_RECORDINGS);
  /** Live input has its own, so that it never waits for a recording's whole batch. */
  readonly #windows: Record<"recorded" | "live", Slots>;
  readonly #running = new Set<Promise<unknown>>();
  readonly #lifetime = new AbortController();
  #disposal: Promise<void> | undefined;

  constructor(whisper: Whisper) {
    const { languages, translates, native } = whisper;
    const { weightBytes, device, batchWindows } = native;
    this.info = Object.freeze({ languages: Object.freeze([...languages]), translates, weightBytes, device });
    this.#whisper = whisper;
    this.#windows = { recorded: new Slots(batchWindows), live: new Slots(batchWindows) };
  }

  async transcribe(audio: unknown, options?: unknown): Promise<Transcript> {
    const settings = checkTranscribeOptions(this.#whisper, options, "transcribe");
    return this.#prepare(checkAudio(audio, "audio"), settings).run(() => {});
  }

  stream(audio: unknown, options?: unknown): AsyncIterable<TranscriptEvent> {
    const prepare = () => {
      const settings = checkTranscribeOptions(this.#whisper, options, "stream");
      return this.#prepare(checkAudioOrLive(audio, "audio"), settings);
    };
    return streamOf(prepare, (transcript) => ({ type: "finish", transcript }));
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#free();
    return this.#disposal;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #prepare(source: CheckedAudio, settings: Settings): Task<TranscriptEvent, Transcript> {
    const run = (emit: (event: TranscriptEvent) => void, cancel?: AbortSignal) =>
      abortable([settings.signal, this.#lifetime.signal, cancel], (signal) => {
        const work = this.#admit(source, signal, () => this.#transcribe(source, settings, emit, signal));
        this.#running.add(work);
        return work.finally(() => this.#running.delete(work));
      });
    return { signal: settings.signal, run };
  }

  async #admit<T>(source: CheckedAudio, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (source.live) return work();
    if (this.#recordings.waiting < MAX_QUEUE) return this.#recordings.hold(1, signal, work);
    throw new InferenceError("QUEUE_FULL", `${MAX_QUEUE} recordings are waiting already. Wait for some to finish.`);
  }

  async #transcribe(
    source: CheckedAudio,
    settings: Settings,
    emit: (event: TranscriptEvent) => void,
    signal: AbortSignal,
  ) {
    // Live input is read ahead, and would outlast a failure if only the signal ended it.
    const reading = new AbortController();
    onAbort(signal, () => reading.abort(signal.reason));
    const audio = openAudio(source, reading.signal);
    const decoder = new WindowDecoder(this.#whisper, settings, signal);
    const writer = new TranscriptWriter(audio, settings, emit, signal);
    const transcribe = source.live ? transcribeLive : settings.vad ? transcribePacked : transcribeSequentially;
    const windows = this.#windows[source.live ? "live" : "recorded"];
    await transcribe({ audio, decoder, writer, windows }).finally(() => reading.abort());
    return writer.finish(decoder.language ?? "und");
  }

  async #free(): Promise<void> {
    this.#lifetime.abort(disposed("transcriber"));
    await Promise.allSettled(this.#running);
    const { handle } = this.#whisper.native;
    await runJob((addon, address) => addon.disposeWhisper(...address, handle));
    release(handle);
  }
}
