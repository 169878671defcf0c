import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import sharp from "sharp";
import { onTestFinished } from "vitest";
import { isRecord } from "../../lib/checks.js";
import type { Message, Model, Part, Prompt } from "../../lib/index.js";
import { readProcessor } from "../../lib/media/processor.js";
import { MediaPrompt } from "../../lib/media/prompt.js";
import { MediaReader } from "../../lib/media/reader.js";
import { checkPrompt, loadCodec } from "../../lib/text/index.js";
import { logSoftmax, newFolder, relativeError } from "../model/support.js";
import { ROOT } from "../support.js";

/** Written by scripts/oracles/media_files.py and media_prompts.py. */
const PROMPTS = join(ROOT, "test/fixtures/media-prompts");

export const expected = (name: string) => JSON.parse(readFileSync(join(PROMPTS, `${name}.json`), "utf8"));
export const pathOf = (name: string) => join(PROMPTS, "files", name);
export const bytesOf = (name: string) => readFileSync(pathOf(name));
export const dataUrlOf = (name: string) => `data:image/png;base64,${bytesOf(name).toString("base64")}` as const;
export const digest = (values: Uint8Array | Uint32Array) =>
  createHash("sha256").update(values).digest("hex").slice(0, 16);

function merged(base: unknown, change: unknown): unknown {
  if (!isRecord(base) || !isRecord(change)) return change;
  return {
    ...base,
    ...Object.fromEntries(Object.entries(change).map(([key, item]) => [key, merged(base[key], item)])),
  };
}

/** A copy of one of scripts/oracles/media_checkpoints.py's. A file is replaced by text, removed by null, or merged. */
export function tiny(family: string, files: Record<string, string | null | object> = {}): string {
  const folder = newFolder();
  cpSync(join(ROOT, "test/fixtures/media", family), folder, { recursive: true });
  for (const [file, change] of Object.entries(files)) {
    const path = join(folder, file);
    const present = () => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {});
    if (change === null) rmSync(path);
    else writeFileSync(path, typeof change === "string" ? change : JSON.stringify(merged(present(), change)));
  }
  return folder;
}

/** As in media_files.py, as a PNG file. */
export function pattern(height: number, width: number, seed = 0): Promise<Buffer> {
  const pixels = new Uint8Array(3 * height * width);
  for (let i = 0; i < pixels.length; i++) {
    const [y, x] = [Math.floor(i / 3 / width), Math.floor(i / 3) % width];
    pixels[i] = Math.floor((x * x + 3 * y * y + x * y) / 7) + 85 * (i % 3) + 31 * seed;
  }
  return sharp(pixels, { raw: { width, height, channels: 3 } })
    .png({ compressionLevel: 0 })
    .toBuffer();
}

/** A part as the oracle writes it, with its files. */
export async function partOf(part): Promise<Part> {
  const fileOf = (file) =>
    typeof file === "string" ? pathToFileURL(pathOf(file)) : pattern(file[0], file[1], file[2]);
  if (part.type === "text") return part;
  const isList = part.type === "video" && Array.isArray(part.video);
  return { ...part, [part.type]: await (isList ? Promise.all(part.video.map(fileOf)) : fileOf(part[part.type])) };
}

export function messagesOf(messages): Promise<Message[]> {
  const contentOf = (content) => (typeof content === "string" ? content : Promise.all(content.map(partOf)));
  return Promise.all(messages.map(async (message) => ({ ...message, content: await contentOf(message.content) })));
}

export const user = (...parts: (Part | string)[]): Message => ({
  role: "user",
  content: parts.map((part) => (typeof part === "string" ? { type: "text", text: part } : part)),
});

/** A string names a fixture. */
const part =
  (type: string) =>
  (file: unknown, options = {}) =>
    ({ type, [type]: typeof file === "string" && !file.includes(":") ? bytesOf(file) : file, ...options }) as Part;
export const [image, video, audio] = [part("image"), part("video"), part("audio")];

/** What the engine would be given for a prompt. It needs no weights, so the settings may be of any size. */
export async function preprocessor(folder: string) {
  const codec = await loadCodec(folder);
  const reader = new MediaReader(await readProcessor(folder, { media: ["picture", "sound"] }, codec));
  onTestFinished(async () => void (await Promise.all([codec.dispose(), reader.dispose()])));
  return async (...parts: (Part | string)[]) => {
    const prompt = new MediaPrompt(reader, checkPrompt([user(...parts)], {}), Infinity, new AbortController().signal);
    const { text, place } = await prompt.read();
    const ids = await codec.encode(text, {});
    const items = place(ids) ?? [];
    return { ids, text: codec.decode(ids), items, pictures: items.filter((item) => item.kind === "picture") };
  };
}

export const SHORT = { maxTokens: 4, temperature: 0, ignoreEos: true, logprobs: 0 };

/** Enough of a reply to tell what the model saw. Our CPU kernels give the same bits in any batch, and from any cache. */
export async function answer(model: Model, prompt: Prompt, options = {}) {
  return (await model.generate(prompt, { ...SHORT, ...options })).logprobs?.map(({ token, logprob }) => [
    token,
    logprob,
  ]);
}

/** Of the next token's 100 likeliest logits. The log-probabilities are shifted by transformers' own normaliser. */
export async function errorOf(model: Model, { messages, logits }) {
  const { logprobs } = await model.generate(await messagesOf(messages), {
    maxTokens: 1,
    logprobs: 100,
    ignoreEos: true,
  });
  const top = logprobs?.[0].top ?? [];
  const normaliser = logits[0] - logSoftmax(logits)[0];
  return relativeError([top.map(({ logprob }) => logprob + normaliser)], [top.map(({ token }) => logits[token])]);
}
