// Idefics3 and SmolVLM: a grid of square tiles, and then the whole image as one more.

import { boolean } from "../../checks.js";
import type { Size } from "../resample.js";
import { tooFewTokens } from "../rules.js";
import { type Family, side } from "../settings.js";

const FRAME = "<fake_token_around_image>";
const LONGEST = 4096;

/** Gives the longer side the length `long`, and the other its share of that, as `adjust` rounds it. */
function withLongSide({ height, width }: Size, long: number, adjust: (short: number) => number): Size {
  const ratio = width / height;
  if (width >= height) return { height: adjust(Math.trunc(long / ratio)), width: long };
  return { height: long, width: adjust(Math.trunc(long * ratio)) };
}

function scaled(size: Size, longest: number): Size {
  const even = withLongSide(size, longest, (short) => Math.max(1, short + (short % 2)));
  return longest > LONGEST ? withLongSide(even, LONGEST, (short) => Math.max(1, short)) : even;
}

function inWholeTiles(size: Size, tile: number): Size {
  const roundUp = (length: number) => Math.max(1, Math.ceil(length / tile)) * tile;
  return withLongSide(size, roundUp(Math.max(size.height, size.width)), roundUp);
}

export const idefics3: Family = {
  async image(folder) {
    const settings = await folder.processor("image");
    const { id, text: placeholder } = folder.token("image");
    const longest = settings.get("size.longest_edge", side, 1456);
    const tile = settings.get("max_image_size.longest_edge", side, 364);
    const splits = settings.get("do_image_splitting", boolean, true);
    const patches = Math.floor(tile / folder.config.get("vision_config.patch_size", side, 32));
    const length = Math.floor(patches ** 2 / folder.config.get("scale_factor", side, 2) ** 2);
    const run = placeholder.repeat(length);
    const whole = `${FRAME}<global-img>${run}${FRAME}`;

    function layoutAt(size: Size, edge: number) {
      const first = scaled(size, edge);
      const grid = splits ? inWholeTiles(first, tile) : { height: tile, width: tile };
      const [rows, columns] = [grid.height / tile, grid.width / tile];
      if (rows * columns === 1) return { sizes: [first, grid], count: 1, length, expansion: whole };
      let tiles = "";
      for (let row = 1; row <= rows; row++) {
        for (let column = 1; column <= columns; column++) tiles += `${FRAME}<row_${row}_col_${column}>${run}`;
        tiles += "\n";
      }
      return { sizes: [first, grid], tile, count: rows * columns + 1, length, expansion: `${tiles}\n${whole}` };
    }

    return {
      ...settings.look(1, [0.5], [0.5]),
      markers: [placeholder],
      token: id,
      layout(size, maxTokens) {
        for (let edge = longest; edge > 0; edge = (Math.ceil(edge / tile) - 1) * tile) {
          const layout = layoutAt(size, edge);
          if (layout.count * length <= maxTokens) return layout;
        }
        throw tooFewTokens(maxTokens, length);
      },
    };
  },
};
