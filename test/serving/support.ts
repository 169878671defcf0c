import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { estimate, type Model, type ModelOptions, type Prompt, type Reply } from "../../lib/index.js";
import { checkpoint } from "../model/support.js";
import { ROOT, seeded } from "../support.js";

export const PAGE = 128;
/** Of the tiny Qwen3 models in float16: 2 layers × keys and values × 2 heads × 32 × 2 bytes. */
export const TOKEN_BYTES = 512;
export const SAVED = join(ROOT, "test/fixtures/saved");

/** A tiny model whose heads suit every encoding. */
export const qwen = (name = "qwen3-bf16", files = {}) =>
  checkpoint(name, { "config.json": { max_position_embeddings: 8192 }, ...files });

/** Ids below those of the control tokens. */
export function idsOf(seed: number, length: number): Uint32Array {
  const { below } = seeded(Math.imul(seed, 0x9e3779b1) >>> 0);
  return Uint32Array.from({ length }, () => below(290));
}

export const joined = (...parts: ArrayLike<number>[]) => Uint32Array.from(parts.flatMap((part) => Array.from(part)));

/** With log-probabilities, so that equal replies mean equal logits. */
export const ASK = { maxTokens: 6, ignoreEos: true, logprobs: 2 };
export const ask = (model: Model, prompt: Prompt) => model.generate(prompt, ASK);

/** All of a reply that must not depend on how it was computed. */
export const essence = ({ text, tokens, logprobs, finishReason }: Reply) => ({
  text,
  tokens: [...tokens],
  logprobs,
  finishReason,
});

export const pagesIn = (dir: string) =>
  readdirSync(dir, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".kv"))
    .map((name) => join(dir, name));

export const bytesIn = (dir: string) => pagesIn(dir).reduce((sum, path) => sum + statSync(path).size, 0);

/** Changes one bit, at that share of the file's length. */
export function flipBit(path: string, share: number): void {
  const bytes = readFileSync(path);
  const at = Math.floor(share * (bytes.length - 1));
  bytes[at] = (bytes[at] as number) ^ 1;
  writeFileSync(path, bytes);
}

/** To within 16 kB. */
export async function leastMemory(folder: string, options: ModelOptions): Promise<number> {
  let [low, high] = [0, 2 ** 27];
  while (high - low > 2 ** 14) {
    const memoryLimit = (low + high) / 2;
    if ((await estimate(folder, { ...options, memoryLimit })).fits) high = memoryLimit;
    else low = memoryLimit;
  }
  return high;
}
