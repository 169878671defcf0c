import { SAMPLE_RATE } from "../audio/index.js";

/** One encoder position, and one step of the timestamp tokens. */
export const POSITION_SAMPLES = 320;
export const POSITIONS_PER_SECOND = SAMPLE_RATE / POSITION_SAMPLES;

export const secondsOf = (samples: number): number => samples / SAMPLE_RATE;
export const samplesOf = (seconds: number): number => Math.round(seconds * SAMPLE_RATE);
