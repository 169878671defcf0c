import { join } from "node:path";
import type { NativeModel } from "../addon/loading.js";
import { InferenceError } from "../errors.js";
import { readConfig } from "../model-files.js";
import type { Codec } from "../text/index.js";
import { gemma3 } from "./families/gemma3.js";
import { gemma4 } from "./families/gemma4.js";
import { idefics3 } from "./families/idefics3.js";
import { qwen } from "./families/qwen.js";
import type { Rules } from "./rules.js";
import { type Family, ModelFolder, Settings } from "./settings.js";

/** By config.json's `model_type`. */
const FAMILIES: Record<string, Family> = {
  idefics3,
  smolvlm: idefics3,
  qwen3_vl: qwen,
  qwen3_vl_moe: qwen,
  qwen3_5: qwen,
  qwen3_5_moe: qwen,
  gemma3,
  gemma4,
};

const ENCODERS = { image: "picture", audio: "sound", video: "picture" } as const;

/** For each type of part that the model has an encoder for: its rules, or why they cannot be had. Text works anyway. */
export type Processor = { [Type in keyof Rules]?: Rules[Type] | InferenceError };

export async function readProcessor(
  path: string,
  { media }: Pick<NativeModel, "media">,
  codec: Codec,
): Promise<Processor> {
  if (media.length === 0) return {};
  const config = (await readConfig(join(path, "config.json"))) ?? {};
  const family = FAMILIES[`${config.model_type}`] ?? {};
  const folder = new ModelFolder(path, new Settings("config.json", config), codec);
  const processor: Record<string, unknown> = {};
  for (const type of ["image", "audio", "video"] as const) {
    if (!media.includes(ENCODERS[type])) continue;
    processor[type] = await family[type]?.(folder).catch((error: unknown) => {
      if (error instanceof InferenceError) return error;
      throw error;
    });
  }
  return processor;
}
