import { join } from "node:path";
import { Tokenizer } from "tokenizers";
import { describe, expect, test } from "vitest";
import { failure } from "../support.js";
import { expected, FIXTURES, open } from "./support.js";

describe.each(["llama3", "qwen3", "prepend", "metaspace-first"])("%s", async (name) => {
  const codec = await open(join(FIXTURES, name));
  const library = Tokenizer.fromFile(join(FIXTURES, name, "tokenizer.json"));
  const idsOf = async (text: string) => (await library.encode(text)).getIds();
  const controls = expected.tokenizers[name].controls;

  test.each(["The user asks", "The user asks \n", "the model ".repeat(200)])(
    "a continuation is what the whole has beyond the trimmed prompt, case %#",
    async (prompt) => {
      const texts = [" the weather", " 森", ", 12345"];
      const result = await codec.encodeContinuations(prompt, texts, { raw: true });
      const before = await idsOf(prompt.trimEnd());
      expect([...result.prompt]).toEqual(before);
      for (const [index, text] of texts.entries()) {
        expect([...result.continuations[index]]).toEqual((await idsOf(prompt + text)).slice(before.length));
      }
    },
  );

  test("one that would merge with the prompt loses nothing and gains no space", async () => {
    for (const prompt of ["of th", await codec.encode("of th", { raw: true })]) {
      const result = await codec.encodeContinuations(prompt, ["e user"], { raw: true });
      expect(codec.decode([...result.prompt, ...result.continuations[0]])).toMatch(/of the user$/);
    }
  });

  test("a chat keeps its ids, and no spelling becomes a control token", async () => {
    const text = Object.keys(controls).join("");
    const { prompt, continuations } = await codec.encodeContinuations("Hi", [text], {});
    expect(prompt).toEqual(await codec.encode("Hi", {}));
    const bos = await idsOf("");
    const plain = await codec.encodeText(text, {});
    expect([...plain.slice(0, bos.length)]).toEqual(bos);
    for (const ids of [continuations[0], plain.slice(bos.length)]) {
      expect(codec.decode(ids)).toBe(text);
      expect(ids.filter((id) => Object.values(controls).includes(id))).toHaveLength(0);
    }
  });

  test("one far past the limit is refused", async () => {
    const encoding = codec.encodeContinuations("Hi", ["a ".repeat(1e6)], { limit: 100 });
    await expect(encoding).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "more than 100 tokens"));
  });
});
