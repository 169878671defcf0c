import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { download } from "../../lib/hub/index.js";
import { type Codec, loadCodec, type Message, type PromptOptions } from "../../lib/text/index.js";
import { ROOT, SMOLLM } from "../support.js";

export const FIXTURES = join(ROOT, "test/fixtures/text");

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

const cleanups: (() => unknown)[] = [];
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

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
