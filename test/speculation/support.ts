import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { DraftOptions, Reply } from "../../lib/index.js";
import { checkpoint } from "../model/support.js";
import { ROOT } from "../support.js";

/** Written by scripts/oracles/drafters.py. */
const FIXTURES = join(ROOT, "test/fixtures/drafters");
export const DRAFTERS = readdirSync(FIXTURES);

/** A copy of a fixture outside test/fixtures/models, with the tiny tokenizer. */
export const copyOf = (path: string, files: Parameters<typeof checkpoint>[1] = {}) =>
  checkpoint(join("..", path), files);

/** A model's folder, and the option that gives it this drafter. */
export function pairOf(name: string): { folder: string; draft: DraftOptions } {
  const target = join(FIXTURES, name, "target");
  if (!existsSync(target)) return { folder: copyOf(`drafters/${name}`), draft: { kind: "mtp" } };
  return { folder: checkpoint(readFileSync(target, "utf8")), draft: { source: join(FIXTURES, name) } };
}

/** The same weights with another epsilon, so that it guesses right most of the time. */
export const nearCopy = (name: string) => checkpoint(name, { "config.json": { rms_norm_eps: 0.02 } });

export const idsOf = (length: number, step = 7) => Uint32Array.from({ length }, (_, i) => (i * step + 3) % 290);

export const outcome = ({ text, tokens, logprobs, finishReason }: Reply) => ({ text, tokens, logprobs, finishReason });

export function totals(replies: Reply[]) {
  const sum = (key: "draftedTokens" | "acceptedTokens") => replies.reduce((n, { usage }) => n + (usage[key] ?? 0), 0);
  return { drafted: sum("draftedTokens"), accepted: sum("acceptedTokens") };
}
