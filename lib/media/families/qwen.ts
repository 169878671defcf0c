// Qwen3-VL and Qwen3.5: a picture keeps its size within bounds, rounded to whole tokens. Frames go in pairs.

import { boolean, integer, number } from "../../checks.js";
import { InferenceError } from "../../errors.js";
import { MAX_FRAMES } from "../limits.js";
import type { Size } from "../resample.js";
import { roundToEven } from "../rules.js";
import { type Family, type Settings, side } from "../settings.js";

const MAX_RATIO = 200;
const CLIP = { mean: [0.48145466, 0.4578275, 0.40821073], std: [0.26862954, 0.26130258, 0.27577711] };
const pixelCount = integer(1, 2 ** 40);

/** A token is a square of `unit` pixels. All the frames together have from `least` to `most` pixels. */
interface Bounds {
  unit: number;
  least: number;
  most: number;
}

function boundsOf(settings: Settings, patch: number, least: number, most: number): Bounds {
  return {
    unit: settings.get("patch_size", side, patch) * settings.get("merge_size", side, 2),
    least: settings.find("min_pixels", pixelCount) ?? settings.get("size.shortest_edge", pixelCount, least),
    most: settings.find("max_pixels", pixelCount) ?? settings.get("size.longest_edge", pixelCount, most),
  };
}

/** The size in pixels, and how many tokens that is. */
function sizeFor({ height, width }: Size, frames: number, { unit, least, most }: Bounds, maxTokens: number) {
  if (Math.max(height, width) / Math.min(height, width) > MAX_RATIO) {
    const fault = `It has ${width} × ${height} pixels, but this model takes no side over ${MAX_RATIO} times the other.`;
    throw new InferenceError("UNSUPPORTED", `${fault} Cut it into pieces.`);
  }
  const grid = (tokensOf: (length: number) => number) => [tokensOf(height), tokensOf(width)] as const;
  const shrunk = (pixels: number, limit: number) =>
    grid((length) => Math.max(1, Math.floor(length / Math.sqrt(pixels / limit) / unit)));
  const pixels = frames * height * width;
  let [rows, columns] = grid((length) => roundToEven(length / unit));
  const rounded = frames * rows * columns * unit ** 2;
  if (rounded > most) [rows, columns] = shrunk(pixels, most);
  else if (rounded < least) [rows, columns] = grid((length) => Math.ceil((length * Math.sqrt(least / pixels)) / unit));
  if (rows * columns > maxTokens) {
    [rows, columns] = shrunk(height * width, maxTokens * unit ** 2);
    [rows, columns] = [Math.min(rows, maxTokens), Math.min(columns, maxTokens)];
  }
  return { sizes: [{ height: rows * unit, width: columns * unit }], length: rows * columns };
}

/** As Python prints it. The only exact ties are quarters, and `toFixed` would round both up. */
function tenths(seconds: number): string {
  return (seconds % 1 === 0.25 ? seconds - 0.05 : seconds).toFixed(1);
}

export const qwen: Family = {
  async image(folder) {
    const settings = await folder.processor("image");
    const bounds = boundsOf(settings, 14, 56 * 56, 28 * 28 * 1280);
    const { id, text } = folder.token("image");
    return {
      ...settings.look(3, CLIP.mean, CLIP.std),
      markers: [text],
      token: id,
      layout(size, maxTokens) {
        const { sizes, length } = sizeFor(size, 1, bounds, maxTokens);
        return { sizes, count: 1, length, expansion: text.repeat(length) };
      },
    };
  },

  async video(folder) {
    const settings = await folder.processor("video");
    const bounds = boundsOf(settings, 16, 128 * 32 * 32, 768 * 32 * 32);
    const [open, placeholder, close] = [
      folder.token("vision_start"),
      folder.token("video"),
      folder.token("vision_end"),
    ];
    const frames = integer(1, MAX_FRAMES);
    const group = settings.get("temporal_patch_size", frames, 2);
    const fewest = settings.get("min_frames", frames, 4);
    const ownRate = settings.get("fps", number(0.001, 1000), 2);
    const caps = settings.get("cap_pixels_per_frame", boolean, false);
    const frameCap = settings.get("max_video_tokens", side, 768) * bounds.unit ** 2;
    const mostFor = (count: number) =>
      caps
        ? count * Math.max(Math.min(frameCap, Math.floor(bounds.most / count)), Math.trunc(bounds.least * 1.05))
        : bounds.most;
    return {
      ...settings.look(3, [0.5], [0.5]),
      markers: [open.text + placeholder.text + close.text, placeholder.text],
      token: placeholder.id,
      group,
      maxFrames: Math.min(MAX_FRAMES, settings.get("max_frames", pixelCount, 768)),
      framesFor: (seconds, fps = ownRate) => Math.max(fewest, Math.trunc(seconds * fps)),
      pick: (total, count) =>
        Array.from({ length: count }, (_, i) => i && roundToEven(i * ((total - 1) / (count - 1)))),
      layout({ height, width }, seconds, maxTokens) {
        const count = Math.ceil(seconds.length / group);
        const scale = Math.max(1, bounds.unit / height, bounds.unit / width);
        const size = { height: Math.trunc(height * scale), width: Math.trunc(width * scale) };
        const { sizes, length } = sizeFor(size, count * group, { ...bounds, most: mostFor(seconds.length) }, maxTokens);
        const at = (frame: number) => seconds[Math.min(frame, seconds.length - 1)] as number;
        const run = open.text + placeholder.text.repeat(length) + close.text;
        let expansion = "";
        for (let first = 0; first < seconds.length; first += group) {
          expansion += `<${tenths((at(first) + at(first + group - 1)) / 2)} seconds>${run}`;
        }
        return { sizes, count, length, expansion };
      },
    };
  },
};
