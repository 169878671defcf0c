import { join } from "node:path";
import type { Check } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { readConfig } from "../model-files.js";

type Read = (key: string, rule: Check<number>, fallback: number) => number;

/** Takes settings from a checkpoint's generation_config.json. One that fails its check is a fault of the model. */
export async function fromGenerationConfig<T>(
  folder: string,
  take: (read: Read, config: Record<string, unknown>) => T,
): Promise<T> {
  const path = join(folder, "generation_config.json");
  const config = (await readConfig(path)) ?? {};
  try {
    return take((key, rule, fallback) => rule(config[key] ?? fallback, key), config);
  } catch (cause) {
    throw new InferenceError("INVALID_MODEL", `In ${path}, ${messageOf(cause)} Repair the file.`, { cause });
  }
}
