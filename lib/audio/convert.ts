import { Downmix } from "./downmix.js";
import { type Decoded, framesPerSlice, type Piece, SAMPLE_RATE } from "./pcm.js";
import { Resampler } from "./resample.js";

/**
 * To 16 kHz mono, a short slice at a time. The rate and the channels may change on the way, as in joined files. Every input
 * gives a piece, if only an empty one, so that the reader can let the event loop run.
 */
export async function* convert(input: AsyncIterable<Decoded> | Iterable<Decoded>): AsyncGenerator<Piece, void> {
  const downmix = new Downmix();
  let resampler: Resampler | undefined;
  let rate = SAMPLE_RATE;
  let seconds = 0;
  let totalSeconds = 0;
  for await (const decoded of input) {
    const { samples, sampleRate, channels } = decoded;
    if (sampleRate !== rate) {
      if (resampler) yield { samples: resampler.flush(), totalSeconds };
      resampler = sampleRate === SAMPLE_RATE ? undefined : new Resampler(sampleRate);
      rate = sampleRate;
    }
    seconds += samples.length / channels / sampleRate;
    totalSeconds = decoded.totalSeconds ?? seconds / (decoded.share ?? 1);
    const slice = framesPerSlice(sampleRate, channels) * channels;
    for (let at = 0; at === 0 || at < samples.length; at += slice) {
      const mono = downmix.mix({ samples: samples.subarray(at, at + slice), sampleRate, channels });
      yield { samples: resampler ? resampler.push(mono) : mono, totalSeconds };
    }
  }
  if (resampler) yield { samples: resampler.flush(), totalSeconds };
}
