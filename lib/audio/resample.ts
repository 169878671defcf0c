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

/** `taps` is a multiple of 4. Four sums let the additions overlap. */
function dot(input: Float32Array, at: number, table: Float32Array, row: number, taps: number): number {
  let a = 0;
  let b = 0;
  let c = 0;
  let d = 0;
  for (let i = at, j = row * taps, end = at + taps; i < end; i = (i + 4) | 0, j = (j + 4) | 0) {
    a += (input[i] as number) * (table[j] as number);
    b += (input[(i + 1) | 0] as number) * (table[(j + 1) | 0] as number);
    c += (input[(i + 2) | 0] as number) * (table[(j + 2) | 0] as number);
    d += (input[(i + 3) | 0] as number) * (table[(j + 3) | 0] as number);
  }
  return a + b + c + d;
}

/** A polyphase resampler to 16 kHz. Output `n` is the signal at exactly `n / 16000` s, however the input is cut up. */
export class Resampler {
  // Each output moves `#step / #unit` samples along the input.
  readonly #step: number;
  readonly #unit: number;
  readonly #phases: number;
  readonly #taps: number;
  readonly #table: Float32Array;
  /** It starts at the next output's first tap. */
  #input: Float32Array;
  #filled: number;
  #phase = 0;

  constructor(sampleRate: number) {
    const common = gcd(sampleRate, SAMPLE_RATE);
    const stretch = Math.max(1, sampleRate / SAMPLE_RATE);
    this.#step = sampleRate / common;
    this.#unit = SAMPLE_RATE / common;
    this.#phases = Math.min(this.#unit, Math.ceil(MAX_PHASES / stretch));
    this.#taps = 4 * Math.ceil((REACH * stretch) / 2);
    this.#table = designFilter(this.#phases, this.#taps, CUTOFF / stretch);
    this.#filled = this.#taps / 2 - 1;
    this.#input = new Float32Array(this.#filled);
  }

  push(samples: Float32Array): Float32Array<ArrayBuffer> {
    const [step, unit, phases, taps, table] = [this.#step, this.#unit, this.#phases, this.#taps, this.#table];
    const filled = this.#filled + samples.length;
    if (filled > this.#input.length) {
      const larger = new Float32Array(filled + taps);
      larger.set(this.#input);
      this.#input = larger;
    }
    const input = this.#input;
    input.set(samples, this.#filled);

    let phase = this.#phase;
    let at = 0;
    const output = new Float32Array(Math.max(0, Math.ceil(((filled - taps + 1) * unit - phase) / step)));
    for (let n = 0; n < output.length; n++) {
      const position = (phase * phases) / unit;
      const row = position | 0;
      const value = dot(input, at, table, row, taps);
      output[n] = position === row ? value : value + (position - row) * (dot(input, at, table, row + 1, taps) - value);
      phase += step;
      at += (phase / unit) | 0;
      phase %= unit;
    }
    input.copyWithin(0, at, filled);
    this.#filled = filled - at;
    this.#phase = phase;
    return output;
  }

  /** The outputs that were waiting for later input. */
  flush(): Float32Array<ArrayBuffer> {
    return this.push(new Float32Array(this.#taps / 2));
  }
}
