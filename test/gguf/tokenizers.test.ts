import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadCodec } from "../../lib/text/index.js";
import { failure } from "../support.js";
import { renamed, saved, stringList, TOKENIZERS, withKey } from "./support.js";

const expected: { texts: string[]; ids: Record<string, number[][]> } = JSON.parse(
  readFileSync(join(TOKENIZERS, "expected.json"), "utf8"),
);
const fileOf = (name: string) => join(TOKENIZERS, `${name}.gguf`);

async function codecOf(path: string) {
  const codec = await loadCodec(dirname(path), basename(path));
  onTestFinished(() => codec.dispose());
  return codec;
}

// Beside "<|return|>", "<|end|>" ends only a message.
const BYTE_LEVEL_ENDS = ["<|im_end|>", "<|return|>", "<|stop|>"];
const ENDS: Record<string, string[]> = {
  llama: ["</s>"],
  gemma: ["</s>", "<end_of_turn>"],
  gemma4: ["<end_of_turn>", "<eos>", "<turn|>"],
};

test.each(Object.entries(expected.ids))(
  "%s encodes as its original does, and knows its end tokens",
  async (name, ids) => {
    const codec = await codecOf(fileOf(name));
    const bos = ids[0]?.length;
    for (const [i, text] of expected.texts.entries()) {
      const ours = await codec.encode(text, { raw: true });
      expect([...ours], text).toEqual(ids[i]);
      const normal = name.startsWith("qwen") ? text.normalize("NFC") : text;
      if (!text.includes("▁")) expect(codec.decode(ours.subarray(bos))).toBe(normal);
    }
    // The converter gives every Gemma the id that <end_of_turn> has in the real one.
    const ends = codec.stopTokens.filter((id) => name !== "gemma" || id !== 107).map((id) => codec.decode([id]));
    expect(ends.sort()).toEqual(ENDS[name] ?? BYTE_LEVEL_ENDS);
  },
);

test("templates are chosen by name, and a user's text stays text, even where the file does not mark a control", async () => {
  const codec = await codecOf(fileOf("gemma4"));
  const [, control] = await codec.encode("<|tool_call>", { raw: true });
  const ids = await codec.encode("<|tool_call>", {});
  expect(codec.decode(ids)).toBe("<bos><|tool_call><eos>");
  expect(codec.decode([control as number])).toBe("<|tool_call>");
  expect(ids).not.toContain(control);
  const tools = [{ name: "now", description: "", parameters: { type: "object" } }];
  expect(codec.decode(await codec.encode("Hi", { tools }))).toMatch(/^tools /);
});

const qwen = readFileSync(fileOf("qwen35"));
const withMerges = (...merges: string[]) =>
  withKey(renamed(qwen, "tokenizer.ggml.merges", "tokenizer.ggml.unused"), "tokenizer.ggml.merges", stringList(merges));

test.each([
  [
    "pre-tokenizer",
    renamed(readFileSync(fileOf("gpt-2")), "tokenizer.ggml.pre", "tokenizer.ggml.old"),
    "UNSUPPORTED",
    '"default"',
  ],
  ["model", renamed(qwen, "gpt2", "rwkv"), "UNSUPPORTED", 'tokenizer "rwkv"'],
  ["merge", withMerges(`a ${"b".repeat(500)}`), "INVALID_MODEL", "makes no token"],
])("an unknown %s is refused", async (_, bytes, code, message) => {
  await expect(codecOf(saved(bytes))).rejects.toMatchObject(failure(code, message));
});
