import { join } from "node:path";
import { expect } from "vitest";

export const ROOT = join(__dirname, "..");
export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct";

export const failure = (code: string, message: RegExp | string) => ({
  name: "InferenceError",
  code,
  message: typeof message === "string" ? expect.stringContaining(message) : expect.stringMatching(message),
});

export function seeded(seed: number) {
  let state = seed;
  const below = (bound: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
  const text = (pieces: string[], count: number) =>
    Array.from({ length: count }, () => pieces[below(pieces.length)]).join("");
  return { below, text };
}
