import { dotKernel, LANES } from "./dot.js";
import { SAMPLE_RATE } from "./pcm.js";

/** Half the filter's length, in samples of the lower rate. */
const REACH = 32;
/** Where the gain is a half, as a share of the lower Nyquist frequency. Going down, it is flat to 7 kHz and shut from 8.4. */
const CUTOFF = 0.96;
/** Enough for every common rate to have a row for each of its phases. Other rates interpolate between two rows. */
const MAX_PHASES = 640;

const gcd = (a: number, b: number): number => (b ? gcd(b, a % b) : a);

/** A sinc under a Blackman window. Row `p` is for an output `p / phases` of a sample after tap `taps / 2 - 1`. */
function designFilter(phases: number, taps: number, bandwidth: number): Float32Array {
  const table = new Float32Array((phases + 1) * taps);
  for (let i = 0; 2 * i < table.length; i++) {
    const distance = (i % taps) - (taps / 2 - 1) - Math.floor(i / taps) / phases;
    const angle = Math.PI * distance;
    const cosine = Math.cos((2 * angle) / taps);
    const sinc = distance === 0 ? bandwidth : Math.sin(angle * bandwidth) / angle;
    table[i] = table[table.length - 1 - i] = sinc * (0.34 + cosine * (0.5 + 0.16 * cosine));
  }
  return table;
}

/** The table that is at the start of the kernel's memory. */
let loaded: Float32Array | undefined;

/** A polyphase resampler to 16 kHz. Output `n` is the signal at exactly `n / 16000` s, however the input is cut up. */
export class Resampler {
  // Each output moves `#step / #unit` samples along the input.
  readonly #step: number;
  readonly #unit: number;
  readonly #phases: number;
  readonly #taps: number;
  readonly #table: Float32Array;
  /** The input from the next output's first tap on. */
  #rest: Float32Array;
  #phase = 0;

  constructor(sampleRate: number) {
    const common = gcd(sampleRate, SAMPLE_RATE);
    const stretch = Math.max(1, sampleRate / SAMPLE_RATE);
    this.#step = sampleRate / common;
    this.#unit = SAMPLE_RATE / common;
    this.#phases = Math.min(this.#unit, Math.ceil(MAX_PHASES / stretch));
    this.#taps = LANES * Math.ceil((2 * REACH * stretch) / LANES);
    this.#table = designFilter(this.#phases, this.#taps, CUTOFF / stretch);
    this.#rest = new Float32Array(this.#taps / 2 - 1);
  }

  /** At most a slice, which fits in the kernel's memory beside any table. */
  push(samples: Float32Array): Float32Array<ArrayBuffer> {
    const [step, unit, phases, taps] = [this.#step, this.#unit, this.#phases, this.#taps];
    const { memory, dot } = dotKernel();
    let at = this.#table.length;
    const end = at + this.#rest.length + samples.length;
    if (loaded !== this.#table) memory.set(this.#table);
    loaded = this.#table;
    memory.set(this.#rest, at);
    memory.set(samples, at + this.#rest.length);

    let phase = this.#phase;
    const stride = Math.floor(step / unit);
    const output = new Float32Array(Math.max(0, Math.ceil(((end - at - taps + 1) * unit - phase) / step)));
    for (let n = 0; n < output.length; n++) {
      const position = phases === unit ? phase : (phase * phases) / unit;
      const row = position | 0;
      let value = dot(4 * at, 4 * row * taps, 4 * (at + taps));
      if (position !== row) value += (position - row) * (dot(4 * at, 4 * (row + 1) * taps, 4 * (at + taps)) - value);
      output[n] = value;
      at += stride;
      phase += step - stride * unit;
      if (phase >= unit) {
        phase -= unit;
        at++;
      }
    }
    this.#rest = memory.slice(at, end);
    this.#phase = phase;
    return output;
  }

  /** The outputs that were waiting for later input. */
  flush(): Float32Array<ArrayBuffer> {
    return this.push(new Float32Array(this.#taps / 2));
  }
}
