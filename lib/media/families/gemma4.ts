// Gemma 4: an image or a frame keeps its shape and fills a budget of tokens. A sound takes a token for each 40 ms.

import { integer, number, oneOf } from "../../checks.js";
import { MAX_FRAMES } from "../limits.js";
import type { Size } from "../resample.js";
import { tooFewTokens } from "../rules.js";
import { type Family, type ModelFolder, type Settings, side } from "../settings.js";

/** Those that it was trained with. */
const BUDGETS = [70, 140, 280, 560, 1120] as const;

/** The native log-mel has these and no others. */
const MEL = {
  ...{ sampling_rate: 16_000, frame_length: 320, hop_length: 160, frame_length_ms: 20, hop_length_ms: 10 },
  ...{ min_frequency: 0, max_frequency: 8000, preemphasis: 0, fft_overdrive: false, dither: 0 },
  ...{ input_scale_factor: 1, mel_floor: 0.001, per_bin_mean: null, per_bin_stddev: null },
};

/** In tokens, each of which is a square of `unit` pixels. */
function gridOf({ height, width }: Size, budget: number, unit: number): Size {
  const factor = Math.sqrt((budget * unit ** 2) / (height * width));
  const grid = { height: Math.floor((factor * height) / unit), width: Math.floor((factor * width) / unit) };
  if (grid.height === 0) return { height: 1, width: Math.min(Math.floor(width / height), budget) };
  return grid.width === 0 ? { height: Math.min(Math.floor(height / width), budget), width: 1 } : grid;
}

function pictures(folder: ModelFolder, settings: Settings, type: "image" | "video") {
  const [open, placeholder, close] = [folder.token("boi"), folder.token(type), folder.token("eoi")];
  const most = settings.get("max_soft_tokens", oneOf(...BUDGETS), type === "image" ? 280 : 70);
  const unit = settings.get("patch_size", side, 16) * settings.get("pooling_kernel_size", side, 3);
  return {
    ...settings.look(3, [0], [1], type === "video"),
    markers: [placeholder.text],
    token: placeholder.id,
    layout(size: Size, maxTokens: number) {
      const budget = BUDGETS.findLast((tokens) => tokens <= Math.min(most, maxTokens));
      if (!budget) throw tooFewTokens(maxTokens, BUDGETS[0]);
      const { height, width } = gridOf(size, budget, unit);
      const length = height * width;
      const expansion = open.text + placeholder.text.repeat(length) + close.text;
      return { sizes: [{ height: height * unit, width: width * unit }], count: 1, length, expansion };
    },
  };
}

function clock(seconds: number): string {
  return [seconds / 60, seconds % 60].map((part) => `${Math.floor(part)}`.padStart(2, "0")).join(":");
}

// Its processors' defaults are the published models' settings, and conversions for text often leave the files out.
export const gemma4: Family = {
  image: async (folder) => pictures(folder, await folder.processor("image", true), "image"),

  async video(folder) {
    const settings = await folder.processor("video", true);
    const frame = pictures(folder, settings, "video");
    const ownRate = settings.find("fps", number(0.001, 1000));
    return {
      ...frame,
      group: 1,
      maxFrames: settings.get("num_frames", integer(1, MAX_FRAMES), 32),
      framesFor: (seconds, fps = ownRate) => (fps ? Math.max(1, Math.trunc(seconds * fps)) : Infinity),
      pick: (total, count) => Array.from({ length: count }, (_, i) => Math.floor((i * total) / count)),
      layout(size, seconds, maxTokens) {
        const one = frame.layout(size, maxTokens);
        const expansion = seconds.map((time) => `${clock(time)} ${one.expansion}`).join(" ");
        return { ...one, count: seconds.length, expansion };
      },
    };
  },

  async audio(folder) {
    (await folder.processor("audio", true)).require(MEL);
    const [open, placeholder, close] = [folder.token("boa"), folder.token("audio"), folder.token("eoa")];
    return {
      markers: [placeholder.text],
      token: placeholder.id,
      layout(samples) {
        // The first window starts half of its length early, and takes one sample more. Two convolutions halve the frames.
        const frames = Math.floor((samples - MEL.frame_length / 2 - 1) / MEL.hop_length) + 1;
        const length = Math.max(0, Math.ceil(frames / 4));
        return { count: 1, length, expansion: open.text + placeholder.text.repeat(length) + close.text };
      },
    };
  },
};
