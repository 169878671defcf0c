import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { boolean, type Check, integer, isRecord, listOf, number } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { readConfig } from "../model-files.js";
import type { Codec } from "../text/index.js";
import type { Kernel } from "./resample.js";
import type { Look, Rules } from "./rules.js";

/** By Pillow's numbers. */
const KERNELS: Record<number, Kernel> = { 1: "lanczos", 2: "bilinear", 3: "bicubic" };

/** Each processor's key in processor_config.json, and the files that older checkpoints have for it. */
const PROCESSORS = {
  image: ["image_processor", "preprocessor_config.json"],
  video: ["video_processor", "video_preprocessor_config.json", "preprocessor_config.json"],
  audio: ["feature_extractor"],
};

export const side = integer(1, 16_384);

/** The values of one JSON file, or of an object in it. Its failures do not name the folder, since a server shows them. */
export class Settings {
  constructor(
    private readonly file: string,
    private readonly values: Record<string, unknown>,
  ) {}

  /** `key` may be a path, such as "size.height". Undefined if it is absent or null. */
  find<T>(key: string, rule: Check<T>): T | undefined {
    const value = key.split(".").reduce<unknown>((at, name) => (isRecord(at) ? at[name] : undefined), this.values);
    return value == null ? undefined : this.#check(key, rule, value);
  }

  get<T>(key: string, rule: Check<T>, fallback?: T): T {
    return this.find(key, rule) ?? this.#check(key, rule, fallback);
  }

  /** Refuses any other value than those that are implemented. */
  require(expected: Record<string, unknown>): void {
    for (const [key, value] of Object.entries(expected)) {
      const given = this.values[key] ?? value;
      if (isDeepStrictEqual(given, value)) continue;
      const fault = `${this.file} sets ${key} to ${JSON.stringify(given)}, but only ${value} is supported.`;
      throw new InferenceError("UNSUPPORTED", `${fault} Remove that setting, or use another model.`);
    }
  }

  /** Takes the processor's own defaults. */
  look(resample: number, mean: number[], std: number[], normalizes = true): Look {
    this.require({ do_resize: true });
    const filter = this.get("resample", integer(0, 5), resample);
    const kernel = KERNELS[filter];
    if (!kernel) this.require({ resample });
    const scale = this.get("do_rescale", boolean, true) ? this.get("rescale_factor", number(1e-9, 1e9), 1 / 255) : 1;
    const channels = (key: string, min: number, fallback: number[], neutral: number) => {
      const rule: Check<number[]> = (value, name) => listOf(number(min, 1e9), 3)([value].flat(), name);
      const values = this.get("do_normalize", boolean, normalizes) ? this.get(key, rule, fallback) : [];
      return [0, 1, 2].map((channel) => (values[channel] ?? values[0] ?? neutral) / scale);
    };
    return {
      kernel: kernel as Kernel,
      mean: channels("image_mean", -1e9, mean, 0),
      std: channels("image_std", 1e-9, std, 1),
    };
  }

  #check<T>(key: string, rule: Check<T>, value: unknown): T {
    try {
      return rule(value, key);
    } catch (cause) {
      throw new InferenceError("INVALID_MODEL", `In ${this.file}, ${messageOf(cause)} Repair the file.`, { cause });
    }
  }
}

/** A model's folder, as its family's rules read it. */
export class ModelFolder {
  constructor(
    private readonly folder: string,
    readonly config: Settings,
    private readonly codec: Codec,
  ) {}

  /** The token that config.json numbers as `<name>_token_id` or `<name>_token_index`. */
  token(name: string): { id: number; text: string } {
    const rule = integer(0, 2 ** 24);
    const id = this.config.find(`${name}_token_index`, rule) ?? this.config.get(`${name}_token_id`, rule);
    const text = this.codec.decode([id]);
    if (text) return { id, text };
    const fault = `config.json gives ${name}_token_id as ${id}, but the tokenizer has no such token.`;
    throw new InferenceError("INVALID_MODEL", `${fault} Download the model again.`);
  }

  /** Without `optional`, a checkpoint that has no such settings is refused: the defaults fit no published model. */
  async processor(type: keyof Rules, optional = false): Promise<Settings> {
    const [key, ...files] = PROCESSORS[type] as [string, ...string[]];
    const nested = (await readConfig(join(this.folder, "processor_config.json")))?.[key];
    if (isRecord(nested)) return new Settings("processor_config.json", nested);
    for (const file of files) {
      const values = await readConfig(join(this.folder, file));
      if (values) return new Settings(file, values);
    }
    if (optional) return new Settings("processor_config.json", {});
    const fault = `The model has no ${files[0]}, and no ${key} in a processor_config.json.`;
    throw new InferenceError("UNSUPPORTED", `${fault} Copy those files from the model that it was made from.`);
  }
}

/** For each type of part that a family takes: how to read its rules. */
export type Family = { [Type in keyof Rules]?: (folder: ModelFolder) => Promise<Rules[Type]> };
