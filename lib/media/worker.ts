// The thread that turns decoded pixels into the pictures that an encoder reads.

import { createHash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { serve } from "../text/worker-server.js";
import { type Kernel, type Picture, resize, type Size } from "./resample.js";

export interface Bitmap extends Picture {
  colours: "rgb" | "rgba" | "cmyk";
}

export interface Resizing {
  /** It is resized to each in turn. */
  sizes: Size[];
  /** It is then cut into squares of this side, row by row, and the whole at that size follows them. */
  tile?: number | undefined;
}

export interface Request extends Resizing {
  bitmap: Bitmap;
  kernel: Kernel;
}

export interface Tile extends Picture {
  hash: string;
}

/** As Pillow converts: what is transparent lies on white, and inks take away light, with no profile. */
function toRgb({ pixels, height, width, colours }: Bitmap): Picture {
  if (colours === "rgb") return { pixels, height, width };
  const rgb = new Uint8Array(3 * height * width);
  const inks = colours === "cmyk";
  for (let from = 0, to = 0; to < rgb.length; from += 4) {
    const fourth = pixels[from + 3] as number;
    for (let channel = 0; channel < 3; channel++) {
      const lack = 255 - (pixels[from + channel] as number);
      rgb[to++] = (inks ? lack * (255 - fourth) : 255 * 255 - lack * fourth) / 255 + 0.5;
    }
  }
  return { pixels: rgb, height, width };
}

function* squaresOf({ pixels, height, width }: Picture, side: number): Generator<Picture> {
  for (let top = 0; top < height; top += side) {
    for (let left = 0; left < width; left += side) {
      const square = new Uint8Array(3 * side * side);
      for (let y = 0; y < side; y++) {
        const start = 3 * ((top + y) * width + left);
        square.set(pixels.subarray(start, start + 3 * side), 3 * side * y);
      }
      yield { pixels: square, height: side, width: side };
    }
  }
}

serve<Request>(async ({ bitmap, sizes, tile, kernel }, wanted): Promise<Tile[]> => {
  let picture = toRgb(bitmap);
  for (const size of sizes) {
    await setImmediate();
    if (!wanted()) return [];
    picture = resize(picture, size, kernel);
  }
  const pictures = tile
    ? [...squaresOf(picture, tile), resize(picture, { height: tile, width: tile }, kernel)]
    : [picture];
  return pictures.map((one) => ({ ...one, hash: createHash("sha256").update(one.pixels).digest("hex") }));
}, "Resizing");
