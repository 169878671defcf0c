// Resizes as PyTorch does bytes on a CPU, and so as transformers' processors do, to the bit. libvips places and sizes its
// kernels otherwise: at a sharp edge it is up to three quarters of the range away from them.

export interface Size {
  height: number;
  width: number;
}

/** RGB, row by row. */
export interface Picture extends Size {
  pixels: Uint8Array;
}

const sinc = (x: number) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));

/** Each takes a distance that is less than its `reach`. */
const KERNELS = {
  bilinear: { reach: 1, at: (x: number) => 1 - x },
  bicubic: { reach: 2, at: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2) },
  lanczos: { reach: 3, at: (x: number) => sinc(x) * sinc(x / 3) },
};

export type Kernel = keyof typeof KERNELS;

/** For each output: the first input that it reads, and a weight for each from there, in units of 2^-`shift`. */
function filterOf(inputs: number, outputs: number, kernel: Kernel) {
  const { reach, at } = KERNELS[kernel];
  const scale = inputs / outputs;
  const stretch = Math.max(1, scale);
  let largest = 0;
  const exact = Array.from({ length: outputs }, (_, i) => {
    const centre = scale * (i + 0.5);
    const first = Math.max(0, Math.trunc(centre - reach * stretch + 0.5));
    const end = Math.min(inputs, Math.trunc(centre + reach * stretch + 0.5));
    const distances = Array.from({ length: end - first }, (_, j) =>
      Math.abs((first + j - centre + 0.5) * (1 / stretch)),
    );
    const values = distances.map((distance) => (distance < reach ? at(distance) : 0));
    const total = values.reduce((sum, value) => sum + value, 0);
    for (const value of values) largest = Math.max(largest, value / total);
    return { first, weights: values.map((value) => value / total) };
  });
  let shift = 0;
  while (shift < 22 && Math.trunc(0.5 + largest * 2 ** (shift + 1)) < 2 ** 15) shift++;
  const fixed = (weight: number) => Math.trunc(weight * 2 ** shift + (weight < 0 ? -0.5 : 0.5));
  return { shift, taps: exact.map(({ first, weights }) => ({ first, weights: Int16Array.from(weights, fixed) })) };
}

/** Resizes one axis. The pixels are taken as [`outer`, `inputs`, `inner`], so rows have an `inner` of 1. */
function resizeAxis(pixels: Uint8Array, outer: number, inputs: number, inner: number, outputs: number, kernel: Kernel) {
  if (inputs === outputs) return pixels;
  const { shift, taps } = filterOf(inputs, outputs, kernel);
  const stride = 3 * inner;
  const out = new Uint8ClampedArray(outer * outputs * stride);
  const half = 1 << (shift - 1);
  for (let line = 0, to = 0; line < outer; line++) {
    for (const { first, weights } of taps) {
      const start = (line * inputs + first) * stride;
      for (let pixel = start; pixel < start + stride; pixel += 3) {
        let red = half;
        let green = half;
        let blue = half;
        for (let j = 0, from = pixel; j < weights.length; j++, from += stride) {
          const weight = weights[j] as number;
          red = (red + Math.imul(weight, pixels[from] as number)) | 0;
          green = (green + Math.imul(weight, pixels[from + 1] as number)) | 0;
          blue = (blue + Math.imul(weight, pixels[from + 2] as number)) | 0;
        }
        out[to++] = red >> shift;
        out[to++] = green >> shift;
        out[to++] = blue >> shift;
      }
    }
  }
  return new Uint8Array(out.buffer);
}

export function resize(picture: Picture, { height, width }: Size, kernel: Kernel): Picture {
  const wide = resizeAxis(picture.pixels, picture.height, picture.width, 1, width, kernel);
  return { pixels: resizeAxis(wide, 1, picture.height, width, height, kernel), height, width };
}
