import { execFile, execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll } from "vitest";
import { resolveSource } from "../../lib/hub/index.js";
import { SPEECH_DATA } from "../audio/support.js";
import { ROOT, SMOLLM, SMOLVLM } from "../support.js";

/**
 * Each id that the manual may name, and the model that runs in its place. A folder wins over an id, so links with these
 * names leave the text as it is. Programs run offline with a cache of their own, so any other id fails.
 */
const MODELS: Record<string, string> = {
  "HuggingFaceTB/SmolLM2-360M-Instruct": SMOLLM,
  "HuggingFaceTB/SmolLM2-1.7B-Instruct": SMOLLM,
  "openai/whisper-base": "openai/whisper-tiny",
  ...Object.fromEntries(
    [
      SMOLLM,
      SMOLVLM,
      "ibm-granite/granite-3.1-1b-a400m-instruct",
      "sentence-transformers/all-MiniLM-L6-v2",
      "cross-encoder/ms-marco-MiniLM-L6-v2",
    ].map((id) => [id, id]),
  ),
};

/** Its 5 GB are stood in for by SmolLM2-135M, with a template that opens reasoning. */
const THINKER = "ibm-granite/granite-3.3-2b-instruct";
const THINKING_TEMPLATE = `
{%- for turn in messages %}<|im_start|>{{ turn.role + "\\n" + turn.content }}<|im_end|>{{ "\\n" }}{% endfor %}
{%- if add_generation_prompt %}<|im_start|>{{ "assistant\\n<think>\\n" }}{% endif %}`;

/** "He was not an ill-disposed young man." */
const SPEECH = join(SPEECH_DATA, "librivox/sense_and_sensibility_01_austen_64kb-0880.wav");
const RECORDINGS = { "talk.mp3": [], "meeting.m4a": [], "talk.pcm": ["-f", "s16le", "-ar", "48000"] };
const NOTES = {
  "kitchen.md": "Boil pasta for nine minutes.\r\n\r\nBread stays fresh for days if it is wrapped in linen.\r\n",
  "garden.txt": `Prune the roses in March.\n\n${"Water the beans at dusk. ".repeat(100)}`,
};

function link(target: string, path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** A user's project for the whole test file, with the packages, models and files that the manual names. */
export async function createWorkspace() {
  const folder = mkdtempSync(join(tmpdir(), "mlx-inference-manual-"));
  afterAll(() => rmSync(folder, { recursive: true }));

  link(ROOT, join(folder, "node_modules/mlx-inference"));
  for (const name of ["ai", "openai", "zod"])
    link(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  for (const [name, flags] of Object.entries(RECORDINGS)) {
    execFileSync("ffmpeg", ["-v", "error", "-i", SPEECH, ...flags, join(folder, name)]);
  }
  cpSync(join(ROOT, "test/fixtures/media-prompts/files/house.jpg"), join(folder, "photo.jpg"));
  mkdirSync(join(folder, "notes"));
  for (const [name, text] of Object.entries(NOTES)) writeFileSync(join(folder, "notes", name), text);

  for (const [id, standIn] of Object.entries(MODELS)) link(await resolveSource(standIn, {}), join(folder, id));
  for (const name of readdirSync(join(folder, SMOLLM))) link(join(folder, SMOLLM, name), join(folder, THINKER, name));
  writeFileSync(join(folder, THINKER, "chat_template.jinja"), THINKING_TEMPLATE, { flag: "wx" });

  // A tiny model for docs/downloads.md to list and remove. test/hub/ covers the transfer itself.
  const cache = join(folder, "cache");
  const repo = join(cache, `models--${SMOLLM.replace("/", "--")}`);
  const commit = "0".repeat(40);
  cpSync(join(ROOT, "test/fixtures/models/llama-f32"), join(repo, "snapshots", commit), { recursive: true });
  mkdirSync(join(repo, "refs"));
  writeFileSync(join(repo, "refs/main"), commit);

  const env = { ...process.env, HF_HUB_CACHE: cache, HF_HUB_OFFLINE: "1" };
  /** Rejects unless the program ends by itself, with the code 0. */
  const node = (...args: string[]) =>
    promisify(execFile)(process.execPath, args, { cwd: folder, env, timeout: 170_000 });
  return { folder, node };
}
