// llama.cpp's source has real vocabularies as GGUF files, each with texts and the ids that its original tokenizer gives.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { llamaSource } from "../setup/llama-cpp.mjs";

const NAMES = ["gpt-2", "llama-bpe", "llama-spm", "qwen2", "qwen35", "refact", "starcoder", "gemma-4"];

async function finding(folder, name) {
  const { loadCodec } = await import("../../dist/text/index.js");
  const file = `ggml-vocab-${name}.gguf`;
  const read = (ending) => readFileSync(join(folder, `${file}.${ending}`), "utf8");
  const lines = read("out").split("\n");
  const cases = read("inp")
    .split("\n__ggml_vocab_test__\n")
    .slice(0, -1)
    .map((text, i) => ({ text, ids: lines[i].trim() }))
    // Qwen3.5's tokenizer in transformers composes accents first, as we do. These ids were made without that.
    .filter(({ text }) => name !== "qwen35" || text === text.normalize("NFC"));
  const codec = await loadCodec(folder, file);
  const encode = (text) => codec.encode(text, { raw: true });
  const bos = (await encode("")).length;
  let wrong = 0;
  for (const { text, ids } of cases) if ((await encode(text)).subarray(bos).join(" ") !== ids) wrong++;
  await codec.dispose();
  return { measure: `${name}: texts that differ, of ${cases.length}`, ours: wrong, limit: 0, met: wrong === 0 };
}

export function vocabularies() {
  const folder = join(llamaSource(), "models");
  return { judge: () => Promise.all(NAMES.map((name) => finding(folder, name))) };
}
