import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { download } from "../../lib/hub/index.js";
import { type Codec, loadCodec, type Message, type PromptOptions } from "../../lib/text/index.js";

export const ROOT = join(__dirname, "../..");
export const FIXTURES = join(ROOT, "test/fixtures/text");
export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";

type Pair = { text: string; ids: number[] };
interface Expectations {
  controls: Record<string, number>;
  raw: Pair[];
  streamed: string[];
  decoded: Pair[];
  chats: Record<string, Pair | { refusal: string }>;
}

/** Written by scripts/oracles/text.py. */
export const expected: {
  chats: Record<string, { messages: Message[] } & PromptOptions>;
  tokenizers: Record<string, Expectations>;
  snippetVariables: Record<string, unknown>;
  snippets: { source: string; text: string }[];
} = JSON.parse(readFileSync(join(FIXTURES, "expected.json"), "utf8"));

export const folderOf = async (name: string) => (name === SMOLLM ? download(SMOLLM) : join(FIXTURES, name));
export const readFixture = (name: string, file: string) => JSON.parse(readFileSync(join(FIXTURES, name, file), "utf8"));
export const failure = (code: string, message: RegExp | string) => ({
  name: "InferenceError",
  code,
  message: typeof message === "string" ? expect.stringContaining(message) : expect.stringMatching(message),
});

const cleanups: (() => unknown)[] = [];
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

// The tokenizer's thread runs the compiled code.
beforeAll(() => void spawnSync("npx", ["tsc", "--noCheck"], { cwd: ROOT }));

export async function open(folder: string): Promise<Codec> {
  const codec = await loadCodec(folder);
  cleanups.push(() => codec.dispose());
  return codec;
}

/** A copy of a fixture with some files replaced: by text, by JSON, or by nothing for null. */
export function variant(name: string, files: Record<string, unknown>): string {
  const folder = mkdtempSync(join(tmpdir(), "mlx-inference-text-"));
  cleanups.push(() => rmSync(folder, { recursive: true }));
  cpSync(join(FIXTURES, name), folder, { recursive: true });
  for (const [file, content] of Object.entries(files)) {
    if (content === null) rmSync(join(folder, file));
    else writeFileSync(join(folder, file), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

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
