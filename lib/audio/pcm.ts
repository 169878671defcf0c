export const SAMPLE_RATE = 16_000;
export const MIN_RATE = 1_000;
export const MAX_RATE = 768_000;
export const MAX_CHANNELS = 256;
/** Float recordings may pass full scale, but not by 60 dB: such numbers are garbage, or integers that were never scaled. */
const MAX_MAGNITUDE = 1_000;

/** Whole frames, interleaved. */
export interface Pcm {
  samples: Float32Array | Int16Array;
  sampleRate: number;
  channels: number;
}

/** What a decoder yields. It gives the recording's length if it knows that, or else the share of the bytes that it has read. */
export interface Decoded extends Pcm {
  totalSeconds?: number;
  share?: number;
}

/** 16 kHz mono, with the best estimate of the recording's length. */
export interface Piece {
  samples: Float32Array<ArrayBuffer>;
  totalSeconds: number;
}

/** As many frames as are converted in a millisecond or so, and a second's at most. */
export function framesPerSlice(sampleRate: number, channels: number): number {
  return Math.min(sampleRate, Math.floor(16_384 / channels));
}

export function joinSamples(parts: Float32Array[]): Float32Array<ArrayBuffer> {
  const whole = new Float32Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** The index of the first sample that is not finite or is far out of scale, or -1. */
export function findOutlier(samples: Float32Array): number {
  for (let i = 0; i < samples.length; i++) if (!(Math.abs(samples[i] as number) <= MAX_MAGNITUDE)) return i;
  return -1;
}
