import { Readable } from "node:stream";
import { packerFor, transcribeClips } from "./batch.js";
import type { Call } from "./call.js";
import { samplesOf, secondsOf } from "./samples.js";
import type { Clip } from "./vad/clip.js";
import { framesOf } from "./vad/frames.js";

/** With the tracker's delay, speech is settled 0.7 s after it ends. */
const PAUSE_SECONDS = 0.6;
const PARTIAL_SAMPLES = samplesOf(1);
const READ_AHEAD_SECONDS = 25;
/** While audio is waiting, partial text gets about one part in this many of the time. */
const THRIFT = 10;
/** A first word or two says little about the language, so each utterance is judged anew until one is this clear. */
const MIN_LANGUAGE_CONFIDENCE = 0.8;

/** Reads while the model works, and hands over all that has arrived at once, so that the model sees the latest audio. */
class Inbox {
  readonly #bytes: Readable;

  constructor(chunks: AsyncIterable<Float32Array>) {
    async function* asBytes() {
      for await (const chunk of chunks) yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    }
    const highWaterMark = samplesOf(READ_AHEAD_SECONDS) * Float32Array.BYTES_PER_ELEMENT;
    this.#bytes = Readable.from(asBytes(), { objectMode: false, highWaterMark });
  }

  get waitingSamples(): number {
    return this.#bytes.readableLength / Float32Array.BYTES_PER_ELEMENT;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Float32Array> {
    for await (const { buffer, byteOffset, length } of this.#bytes as AsyncIterable<Buffer>) {
      yield new Float32Array(buffer, byteOffset, length / Float32Array.BYTES_PER_ELEMENT);
    }
  }
}

/** Live input: speech is settled at each pause and whenever a window is full, and skimmed in between. */
export async function transcribeLive(call: Call): Promise<void> {
  const { audio, decoder, writer, windows } = call;
  const inbox = new Inbox(audio.chunks);
  const packer = packerFor(decoder, PAUSE_SECONDS);
  let unseenSamples = 0;
  let restUntil = 0;

  const settle = async (clips: Clip[]) => {
    for (const clip of clips) {
      await transcribeClips(call, [clip], MIN_LANGUAGE_CONFIDENCE);
      writer.partial("");
      unseenSamples = 0;
    }
  };
  const skim = async () => {
    const began = performance.now();
    const text = await windows.hold(1, decoder.signal, () =>
      decoder.withWindow(packer.peek().samples, async (window) => {
        await decoder.detectLanguage(window);
        return decoder.skim(window);
      }),
    );
    if (text !== undefined) writer.partial(text);
    unseenSamples = 0;
    restUntil = began + THRIFT * (performance.now() - began);
  };

  for await (const frames of framesOf(inbox, decoder.settings.vad, decoder.signal)) {
    for (const [i, frame] of frames.entries()) {
      await settle(packer.push(frame));
      const isLatest = i === frames.length - 1;
      if (isLatest) await settle(packer.takeClosed());
      if (packer.speaking) unseenSamples += frame.samples.length;
      if (!packer.speaking || unseenSamples < PARTIAL_SAMPLES) continue;
      if ((isLatest && inbox.waitingSamples < PARTIAL_SAMPLES) || performance.now() >= restUntil) await skim();
    }
    writer.progress(secondsOf(packer.heldFrom ?? 0));
  }
  await settle(packer.end());
}
