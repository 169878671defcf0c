import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";
import { createWorkspace } from "./workspace.js";

const EXAMPLES = join(ROOT, "examples");
const ARGUMENTS: Record<string, string[]> = {
  "ask-documents.mjs": ["notes", "How should I keep bread fresh?"],
  "meeting.mjs": ["meeting.m4a", "meeting.srt"],
  "image.mjs": ["photo.jpg"],
  "transcribe.mjs": ["talk.mp3"],
};
const OUTPUT: Record<string, RegExp> = {
  "agent.mjs": /count_stock \{.*"hinges"\}\ngave \{"item":"hinges","count":36\}.*36/s,
  "ask-documents.mjs": /^\S.*\n\n\[1\] notes\/kitchen\.md: Bread stays fresh/s,
  "ai-sdk.mjs": /\n\n\w.+Booking: \{ city: '.+', nights: \d+ \}\nSimilarity: 0\.\d\d\n$/s,
  "beams.mjs": /(\n-\d+\.\d\d {2}[A-Z][a-z ,]+\.){4}\n$/,
  "demo.mjs": /\n\n\w.*light.*\n\n\d+ tokens, [\d.]+ tok\/s\n$/s,
  "embed.mjs": /\n\n0\.\d+ Wrap the loaf/,
  "image.mjs": /house.*\(first token after \d+ ms\)\n.+\(first token after \d+ ms\)\n$/is,
  "meeting.mjs": /^1 subtitles are in meeting\.srt\.\n\n.*\bman\b/s,
  "reasoning.mjs": /\n\n\S.*\n\n\d+ pens, after [1-9]\d* tokens of reasoning\n$/s,
  "rerank.mjs": /\n\n[\d.]+ At sea level/,
  "score.mjs": /^ +-\d\.\d\d {2}The capital of Peru is Lima\n.*Perplexity\n +\d+ {2}The cat/s,
  "server.mjs": /Paris.*embed as 384 numbers/s,
  "structured.mjs": /name: 'Maria.*choices: (un)?happy\nregex: +\d{4}\ngrammar: \d+( \+ \d+)+ = \d+\n$/s,
  "tools.mjs": /count_stock \{ item: 'hinges' \}\ngave \{ item: 'hinges', count: 36 \}.*36/s,
  "transcribe.mjs": /^1\n00:00:0\d,\d{3} --> 00:00:0\d,\d{3}\n.*young man/,
};

const { node } = await createWorkspace();

test.each(readdirSync(EXAMPLES).filter((name) => name.endsWith(".mjs")))("%s", async (name) => {
  expect(OUTPUT, "Say above what a new example prints").toHaveProperty([name]);
  const { stdout } = await node(join(EXAMPLES, name), ...(ARGUMENTS[name] ?? []));
  expect(stdout).toMatch(OUTPUT[name]);
});
