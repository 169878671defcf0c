// What our quality is held against. Each is computed once.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execute } from "../command.mjs";
import { llamaTool } from "../setup/llama-cpp.mjs";
import { gguf, mlxCheckpoint } from "../setup/models.mjs";
import { python } from "../setup/python.mjs";
import { artifact, benchFile, cachedValue } from "../setup/workspace.mjs";

export const WINDOW = 512;
const EXACT_WINDOWS = 2;

export function corpus() {
  return artifact("quality/corpus.txt", (path) => python(benchFile("quality/corpus.py"), path));
}

export function llamaPerplexity(size, type, chunks, threads) {
  return cachedValue(`quality/${size}-${type}-perplexity-${chunks}`, () => {
    const input = ["-m", gguf(size, type), "-f", corpus(), "--no-escape", "--chunks", chunks];
    const settings = ["-c", WINDOW, "-b", WINDOW, "-t", threads, "-ngl", 0];
    const { stdout, stderr } = execute(llamaTool("llama-perplexity"), [...input, ...settings]);
    // It prints the running figure after each chunk, and stops early without complaint if the text runs out.
    const match = stdout.match(new RegExp(`\\[${chunks}\\]([\\d.]+),`));
    if (!match) throw new Error(`llama-perplexity did not reach chunk ${chunks}:\n${stderr.slice(-2000)}`);
    return Number(match[1]);
  });
}

export function llamaTokens(size, type) {
  return cachedValue(`quality/${size}-${type}-tokens`, () => {
    const args = ["-m", gguf(size, type), "-f", corpus(), "--no-escape", "--ids", "--log-disable"];
    return JSON.parse(execute(llamaTool("llama-tokenize"), args).stdout);
  });
}

export function readFloats(path) {
  const bytes = readFileSync(path);
  return new Float32Array(bytes.buffer, bytes.byteOffset, bytes.length / Float32Array.BYTES_PER_ELEMENT);
}

/** Windows of ids, each with the [WINDOW, vocab] logits that exact arithmetic gives on `mlxCheckpoint(size)`. */
export function exactLogits(size) {
  const folder = artifact(`quality/${size}-exact`, (path) => {
    python(benchFile("quality/reference_logits.py"), mlxCheckpoint(size), corpus(), path, EXACT_WINDOWS, WINDOW);
  });
  const windows = JSON.parse(readFileSync(join(folder, "tokens.json"), "utf8"));
  const logits = readFloats(join(folder, "logits.f32"));
  const stride = logits.length / windows.length;
  return windows.map((ids, i) => ({ ids, logits: logits.subarray(i * stride, (i + 1) * stride) }));
}
