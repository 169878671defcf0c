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

/** The index of the first sample that is not finite or is far out of scale, or -1. */
export function findOutlier(samples: Float32Array): number {
  for (let i = 0; i < samples.length; i++) if (!(Math.abs(samples[i] as number) <= MAX_MAGNITUDE)) return i;
  return -1;
}
