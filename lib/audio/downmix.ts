import type { Pcm } from "./pcm.js";

/** Frames between looks at the polarity, counted from the start, so that the result does not depend on the chunks. */
const PERIOD = 128;
const MEMORY_SECONDS = 0.1;
// Ratios of the difference's energy to the sum's. They are high, so that a centred voice outlives a loud, wide background.
const INVERT_ABOVE = 100;
const RESTORE_BELOW = 25;

/** Takes the mean of the channels. While the two of a stereo pair cancel, as a miswired one does, it inverts the second. */
export class Downmix {
  #frames = 0;
  #sumEnergy = 0;
  #differenceEnergy = 0;
  #inverted = false;

  mix({ samples, channels, sampleRate }: Pcm): Float32Array<ArrayBuffer> {
    const mono = new Float32Array(samples.length / channels);
    const scale = (samples instanceof Int16Array ? 1 / 32_768 : 1) / channels;
    if (channels === 2) {
      for (let at = 0; at < mono.length; ) at = this.#mixPair(samples, mono, at, scale, sampleRate);
    } else if (scale === 1) {
      mono.set(samples);
    } else {
      for (let frame = 0, i = 0; frame < mono.length; frame++) {
        let sum = 0;
        for (let channel = 0; channel < channels; channel++) sum += samples[i++] as number;
        mono[frame] = sum * scale;
      }
    }
    return mono;
  }

  /** Mixes up to the end of a period, and returns where it stopped. */
  #mixPair(samples: Pcm["samples"], mono: Float32Array, start: number, scale: number, sampleRate: number): number {
    const end = Math.min(mono.length, start + PERIOD - this.#frames);
    const inverted = this.#inverted;
    let sumEnergy = this.#sumEnergy;
    let differenceEnergy = this.#differenceEnergy;
    for (let frame = start; frame < end; frame++) {
      const left = (samples[2 * frame] as number) * scale;
      const right = (samples[2 * frame + 1] as number) * scale;
      sumEnergy += (left + right) * (left + right);
      differenceEnergy += (left - right) * (left - right);
      mono[frame] = inverted ? left - right : left + right;
    }
    this.#frames = (this.#frames + end - start) % PERIOD;
    if (this.#frames === 0) {
      this.#inverted = differenceEnergy > sumEnergy * (inverted ? RESTORE_BELOW : INVERT_ABOVE);
      const decay = Math.exp(-PERIOD / (MEMORY_SECONDS * sampleRate));
      sumEnergy *= decay;
      differenceEnergy *= decay;
    }
    this.#sumEnergy = sumEnergy;
    this.#differenceEnergy = differenceEnergy;
    return end;
  }
}
