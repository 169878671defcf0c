import { messageOf } from "../errors.js";
import { checkGenerateOptions, type SamplingDefaults } from "../model/generate-options.js";
import { damaged } from "./errors.js";
import type { Metadata } from "./metadata.js";

/** GGUF has no do_sample, so a file samples if it has any setting for that. */
export function samplingOf(metadata: Metadata): SamplingDefaults {
  const keys = metadata.under("general.sampling");
  // The decimal that was rounded to float32.
  const read = (key: string, fallback: number) => Number(keys.number(key, fallback).toPrecision(7));
  const defaults = {
    temperature: read("temp", ["top_k", "top_p", "min_p"].some((key) => keys.has(key)) ? 1 : 0),
    topK: Math.max(0, read("top_k", 0)),
    topP: read("top_p", 1),
    minP: read("min_p", 0),
    repetitionPenalty: read("penalty_repeat", 1),
  };
  try {
    checkGenerateOptions(defaults, "general.sampling");
  } catch (cause) {
    throw damaged(metadata.path, `in general.sampling, ${messageOf(cause).replace(/\.$/, "")}`);
  }
  return defaults;
}
