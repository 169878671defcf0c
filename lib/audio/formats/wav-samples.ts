import type { Pcm } from "../pcm.js";

type Reader = (bytes: Uint8Array) => Pcm["samples"];

/** A copy, since a typed array must start at a multiple of its element's size. */
const aligned = (bytes: Uint8Array) => new Uint8Array(bytes).buffer;

function byTable(expand: (byte: number) => number): Reader {
  const table = Int16Array.from({ length: 256 }, (_, byte) => expand(byte));
  return (bytes) => {
    const samples = new Int16Array(bytes.length);
    for (let i = 0; i < bytes.length; i++) samples[i] = table[bytes[i] as number] as number;
    return samples;
  };
}

/** Keeps the top 24 bits, which is all that a float holds. */
function wideIntegers(width: number): Reader {
  return (bytes) => {
    const samples = new Float32Array(bytes.length / width);
    for (let i = 0, at = width - 3; i < samples.length; i++, at += width) {
      const top = ((bytes[at + 2] as number) << 24) | ((bytes[at + 1] as number) << 16) | ((bytes[at] as number) << 8);
      samples[i] = top / 2 ** 31;
    }
    return samples;
  };
}

// G.711: a sign, a 3-bit exponent and a 4-bit mantissa, with some of the bits inverted.
function aLaw(byte: number): number {
  const exponent = ((byte ^ 0x55) >> 4) & 7;
  const mantissa = ((byte ^ 0x55) & 15) * 16 + 8;
  return (byte & 0x80 ? 1 : -1) * (exponent === 0 ? mantissa : (mantissa + 256) << (exponent - 1));
}

function muLaw(byte: number): number {
  return (byte & 0x80 ? 1 : -1) * ((((~byte & 15) * 8 + 132) << ((~byte >> 4) & 7)) - 132);
}

/** For a WAV format tag and a sample's size in bytes. */
export function sampleReader(tag: number, width: number): Reader | undefined {
  if (tag === 1 && width === 1) return byTable((byte) => (byte - 128) * 256);
  if (tag === 1 && width === 2) return (bytes) => new Int16Array(aligned(bytes));
  if (tag === 1 && width >= 3 && width <= 8) return wideIntegers(width);
  if (tag === 3 && width === 4) return (bytes) => new Float32Array(aligned(bytes));
  if (tag === 3 && width === 8) return (bytes) => new Float32Array(new Float64Array(aligned(bytes)));
  if (tag === 6 && width === 1) return byTable(aLaw);
  if (tag === 7 && width === 1) return byTable(muLaw);
  return undefined;
}
