import { abortable } from "../abort.js";
import { type CheckedAudio, copySamples } from "./input.js";
import { type Decoded, joinSamples, type Pcm } from "./pcm.js";

const toFloat = (samples: Pcm["samples"]) =>
  samples instanceof Int16Array ? new Float32Array(samples).map((sample) => sample / 32_768) : samples;

/** Copies of the chunks, cut at whole frames. */
export async function* readLive(audio: CheckedAudio & { live: true }, signal: AbortSignal): AsyncGenerator<Decoded> {
  const { sampleRate, channels } = audio;
  const chunks = audio.chunks[Symbol.asyncIterator]();
  let rest: Float32Array = new Float32Array(0);
  let done: boolean | undefined;
  try {
    for (let index = 0; ; index++) {
      const step = await abortable([signal], async () => chunks.next());
      done = step.done;
      if (done) return;
      let samples = copySamples(step.value, `${audio.name}[${index}]`);
      if (rest.length > 0) samples = joinSamples([rest, toFloat(samples)]);
      const whole = samples.length - (samples.length % channels);
      rest = toFloat(samples.slice(whole));
      yield { samples: samples.subarray(0, whole), sampleRate, channels };
    }
  } finally {
    // Not awaited: a generator that is waiting for a silent microphone would not answer.
    if (!done) (async () => chunks.return?.())().catch(() => {});
  }
}
