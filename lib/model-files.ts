import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { isRecord } from "./checks.js";
import { InferenceError, messageOf } from "./errors.js";

/** A checkpoint's text file, or undefined if there is none. */
export async function readText(path: string): Promise<string | undefined> {
  try {
    return new TextDecoder().decode(await readFile(path));
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new InferenceError("IO_FAILED", `Cannot read ${path}: ${messageOf(cause)}`, { cause });
  }
}

const STRING_OR_NON_FINITE = /"[^"\\]*(?:\\.[^"\\]*)*"|Infinity|NaN/g;

/** Python writes bare Infinity and NaN into JSON. They are read as Infinity and null. */
export function parseConfig(text: string, path: string): Record<string, unknown> {
  const strict = text.replace(STRING_OR_NON_FINITE, (m) => (m === "Infinity" ? "1e999" : m === "NaN" ? "null" : m));
  try {
    const value: unknown = JSON.parse(strict);
    if (!isRecord(value)) throw new Error("it holds no object");
    return value;
  } catch (cause) {
    const message = `${path} is not valid JSON (${messageOf(cause)}). Repair it, or download the model again.`;
    throw new InferenceError("INVALID_MODEL", message, { cause });
  }
}

/** A checkpoint's JSON file, or undefined if there is none. */
export async function readConfig(path: string): Promise<Record<string, unknown> | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : parseConfig(text, path);
}

/** A drafter that reads its model's hidden states has that one's vocabulary, and often no tokenizer. */
export async function isDraftHead(folder: string): Promise<boolean> {
  const config = (await readConfig(join(folder, "config.json")).catch(() => undefined)) ?? {};
  const isBlockDrafter = ["dflash_config", "target_layer_ids", "speculators_model_type"].some((key) => config[key]);
  return isBlockDrafter || /_(mtp|assistant)$/.test(`${config.model_type}`);
}
