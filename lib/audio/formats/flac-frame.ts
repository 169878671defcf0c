import { BitReader } from "./bits.js";
import { crc } from "./crc.js";

const checksum = crc(16, 0x8005);
const FIXED_PREDICTORS = [[], [1], [2, -1], [3, -3, 1], [4, -6, 4, -1]].map((weights) => Float64Array.from(weights));
const LEFT_SIDE = 8;
const SIDE_RIGHT = 9;
const MID_SIDE = 10;

function readResidual(bits: BitReader, output: Float64Array, order: number): void {
  const parameterBits = 4 + bits.unsigned(2);
  const partition = output.length / 2 ** bits.unsigned(4);
  if (parameterBits > 5 || !Number.isInteger(partition) || partition < order) throw new RangeError();
  for (let i = order, end = partition; end <= output.length; end += partition) {
    const parameter = bits.unsigned(parameterBits);
    if (parameter === (1 << parameterBits) - 1) {
      for (const width = bits.unsigned(5); i < end; i++) output[i] = bits.signed(width);
      continue;
    }
    for (; i < end; i++) {
      const folded = (bits.unary() << parameter) | bits.unsigned(parameter);
      output[i] = (folded >>> 1) ^ -(folded & 1);
    }
  }
}

/** In doubles, which hold the widest sum that the format allows exactly. */
function predict(output: Float64Array, weights: Float64Array, shift: number): void {
  const scale = 2 ** -shift;
  for (let i = weights.length; i < output.length; i++) {
    let sum = 0;
    for (let j = weights.length - 1; j >= 0; j--) sum += (weights[j] as number) * (output[i - 1 - j] as number);
    output[i] = (output[i] as number) + Math.floor(sum * scale);
  }
}

function readSubframe(bits: BitReader, length: number, fullDepth: number): Float64Array {
  const output = new Float64Array(length);
  const type = bits.unsigned(7);
  const wasted = bits.unsigned(1) ? bits.unary() + 1 : 0;
  const depth = fullDepth - wasted;
  if (depth < 1) throw new RangeError();
  if (type === 0) output.fill(bits.signed(depth));
  else if (type === 1) for (let i = 0; i < length; i++) output[i] = bits.signed(depth);
  else {
    const fixed = FIXED_PREDICTORS[type - 8];
    if (!fixed && (type < 32 || type > 63)) throw new RangeError();
    const order = fixed ? fixed.length : type - 31;
    for (let i = 0; i < order; i++) output[i] = bits.signed(depth);
    const precision = fixed ? 0 : bits.unsigned(4) + 1;
    const shift = fixed ? 0 : bits.signed(5);
    const weights = fixed ?? new Float64Array(order).map(() => bits.signed(precision));
    readResidual(bits, output, order);
    predict(output, weights, shift);
  }
  const scale = 2 ** wasted;
  return wasted ? output.map((sample) => sample * scale) : output;
}

function restorePair(layout: number, first: Float64Array, second: Float64Array): void {
  for (let i = 0; i < first.length; i++) {
    const a = first[i] as number;
    const b = second[i] as number;
    const left = layout === LEFT_SIDE ? a : layout === SIDE_RIGHT ? a + b : a + Math.ceil(b / 2);
    first[i] = left;
    if (layout !== SIDE_RIGHT) second[i] = left - b;
  }
}

function readHeader(bits: BitReader) {
  if (bits.unsigned(15) !== 0x7ffc) throw new RangeError();
  const numbersSamples = bits.unsigned(1) === 1;
  const lengthCode = bits.unsigned(4);
  const rateCode = bits.unsigned(4);
  const layout = bits.unsigned(4);
  if (lengthCode === 0 || layout > MID_SIDE) throw new RangeError();
  bits.position += 4;
  // The frame's number is written as UTF-8 writes a code point.
  const lead = bits.unsigned(8);
  const ones = Math.clz32(~(lead << 24));
  let number = lead & (0x7f >> ones);
  for (let i = 1; i < ones; i++) number = number * 64 + (bits.unsigned(8) & 63);
  let length = lengthCode === 1 ? 192 : (lengthCode < 6 ? 144 : 1) << lengthCode;
  if (lengthCode === 6 || lengthCode === 7) length = bits.unsigned(8 * (lengthCode - 5)) + 1;
  // The rate and the depth repeat the stream's, and the frame's checksum covers the header's own.
  bits.position += (rateCode === 12 ? 8 : rateCode > 12 ? 16 : 0) + 8;
  return { length, layout, number, nextNumber: number + (numbersSamples ? length : 1) };
}

/** The frame at the start of `bytes`. Throws a RangeError if it is incomplete or wrong. */
export function readFlacFrame(bytes: Uint8Array, depth: number) {
  const bits = new BitReader(bytes);
  const { length, layout, number, nextNumber } = readHeader(bits);
  const channels = layout < LEFT_SIDE ? layout + 1 : 2;
  const side = layout < LEFT_SIDE ? -1 : layout === SIDE_RIGHT ? 0 : 1;
  const planes = Array.from({ length: channels }, (_, c) => readSubframe(bits, length, c === side ? depth + 1 : depth));
  const size = Math.ceil(bits.position / 8) + 2;
  if (checksum(bytes.subarray(0, size)) !== 0) throw new RangeError();
  if (side >= 0) restorePair(layout, ...(planes as [Float64Array, Float64Array]));

  const samples = new Float32Array(length * channels);
  const scale = 2 ** (1 - depth);
  planes.forEach((plane, channel) => {
    for (let i = 0; i < length; i++) samples[i * channels + channel] = (plane[i] as number) * scale;
  });
  return { samples, channels, size, number, nextNumber };
}
