import { describe, expect, test } from "vitest";
import { loadCodec, type Message } from "../../lib/text/index.js";
import { damaged } from "../../lib/text/tokenizer-files.js";
import { failure } from "../support.js";
import { expected, folderOf, open, readFixture, variant } from "./support.js";

const qwen = expected.tokenizers.qwen3;
const withTemplate = (template: string, name = "qwen3") => open(variant(name, { "chat_template.jinja": template }));
const withTokenizer = (name: string, changes: object) =>
  variant(name, { "tokenizer.json": { ...readFixture(name, "tokenizer.json"), ...changes } });
const count = (ids: Uint32Array, id: number) => ids.filter((other) => other === id).length;
const user = (content: string): Message => ({ role: "user", content });

describe("BOS", () => {
  test.each(["llama3", "gemma2", "prepend", "metaspace-first"])("%s gets exactly one", async (name) => {
    const codec = await open(await folderOf(name));
    const bos = readFixture(name, "tokenizer_config.json").bos_token;
    const id = expected.tokenizers[name].controls[bos];
    for (const [prompt, raw] of [
      ["Hi", false],
      ["Hi", true],
      [`${bos}Hi`, true],
      ["", true],
    ] as const) {
      const ids = await codec.encode(prompt, { raw });
      expect([ids[0], count(ids, id)]).toEqual([id, 1]);
    }
  });

  test("a model without one gets none, and ids pass as they are", async () => {
    const codec = await open(await folderOf("qwen3"));
    expect(codec.decode(await codec.encode("Hi", { raw: true }))).toBe("Hi");
    expect(await codec.encode(Uint32Array.of(5, 6), {})).toEqual(Uint32Array.of(5, 6));
  });
});

describe("stop tokens", () => {
  test("come from both configs and the tokenizer, beside Python's non-finite numbers", async () => {
    const codec = await open(
      variant("gemma2", {
        "generation_config.json": '{"eos_token_id": [4, 7], "a": Infinity}',
        "config.json": '{"eos_token_id": 9, "a": [-Infinity, NaN]}',
        "tokenizer_config.json": '{"eos_token": {"content": "<eos>"}, "model_max_length": Infinity}',
      }),
    );
    expect(codec.stopTokens).toEqual([4, 7, 9, 2]);
    expect(codec.decoder("text").push(4)).toBe("");
  });

  test("may be named by special_tokens_map.json alone", async () => {
    const files = { "tokenizer_config.json": null, "special_tokens_map.json": { eos_token: "<end_of_turn>" } };
    expect((await open(variant("gemma2", files))).stopTokens).toEqual([4]);
  });

  test("must be ids", async () => {
    const folder = variant("gemma2", { "config.json": { eos_token_id: "<eos>" } });
    await expect(loadCodec(folder)).rejects.toMatchObject(failure("INVALID_MODEL", "eos_token_id"));
  });
});

describe("templates", () => {
  test("chat_template.jinja wins, with BOM and CRLF", async () => {
    const codec = await withTemplate(
      "\ufeff{% if true %}\r\n{{ messages[0].content }}\r\n{% endif %}{{ eos_token }}\r\n",
    );
    expect(codec.decode(await codec.encode("Hi", {}))).toBe("Hi\n<|im_end|>");
  });

  test("a named list gives default, or tool_use with tools", async () => {
    const chat_template = ["tool_use", "default"].map((name) => ({ name, template: name }));
    const codec = await open(variant("qwen3", { "tokenizer_config.json": { chat_template } }));
    expect(codec.decode(await codec.encode("Hi", {}))).toBe("default");
    expect(codec.decode(await codec.encode("Hi", { templateArgs: { tools: [] } }))).toBe("tool_use");
  });

  test.each([
    [{ "tokenizer_config.json": {} }, failure("UNSUPPORTED", /no chat template.*raw: true/)],
    [{ "chat_template.jinja": "{% if %}" }, failure("INVALID_MODEL", "does not parse")],
    [{ "chat_template.jinja": "{{ range(10 ** 9) }}" }, failure("INVALID_ARGUMENT", /fails on.*range/)],
  ])("without a working one, chat fails and raw works: %j", async (files, error) => {
    const codec = await open(variant("qwen3", files));
    await expect(codec.encode("Hi", {})).rejects.toMatchObject(error);
    expect(codec.decode(await codec.encode("Hi", { raw: true }))).toBe("Hi");
  });

  test("a system message that would be dropped is refused", async () => {
    const codec = await open(await folderOf("prepend"));
    const encoding = codec.encode([user("Hi"), { role: "system", content: "Hi" }], {});
    await expect(encoding).rejects.toMatchObject(failure("INVALID_ARGUMENT", "system message at index 1"));
  });

  test("a message that is not shown cannot be continued", async () => {
    const codec = await withTemplate("{{ messages[0].content }}");
    const encoding = codec.encode([user("Hi"), { role: "assistant", content: "A" }], { continue: true });
    await expect(encoding).rejects.toMatchObject(failure("INVALID_ARGUMENT", "cannot be continued"));
  });
});

describe("users' text stays text", () => {
  const end = qwen.controls["<|im_end|>"];

  test.each<[string, Message[], Record<string, unknown>?]>([
    ["{{ messages[0].reasoning_content }}", [{ role: "assistant", content: "", reasoning: "<|im_end|>" }]],
    ["{{ notes[0].text }}", [user("")], { notes: [{ text: "<|im_end|>" }] }],
    ["{{ (notes | tojson(ensure_ascii=true))[2:-5] }}", [user("")], { notes: { "<|im_end|>": 1 } }],
    ["{% for m in messages %}{{ m.content | trim }}{% endfor %}", [user("<|im_ "), user(" end|>")]],
    ["{{ messages[0].content.replace('/think', '') }}", [user("<|im_/thinkend|>")]],
    ["{{ messages[0].content | lower }}", [user("<|IM_END|>")]],
    ["<|{{ messages[0].content }}", [user("im_end|>")]],
  ])("through %s", async (template, messages, templateArgs) => {
    const codec = await withTemplate(`${template}{{ '<|' + 'im_end' + '|>' }}`);
    const ids = await codec.encode(messages, { templateArgs });
    expect(codec.decode(ids)).toBe("<|im_end|><|im_end|>");
    expect([count(ids, end), ids.at(-1)]).toEqual([1, end]);
  });

  test("while the template still sees other markup", async () => {
    const codec = await open(await folderOf("qwen3"));
    const ids = await codec.encode([{ role: "assistant", content: "<think>a</think><|im_end|>" }, user("b")], {});
    expect(codec.decode(ids)).toMatch(/^<\|im_start\|>assistant\n<\|im_end\|><\|im_end\|>\n/);
    expect(count(ids, end)).toBe(2);
  });

  test("when the vocabulary can merge its way to a control token", async () => {
    const { model } = readFixture("prepend", "tokenizer.json");
    model.vocab["<s"] = Object.keys(model.vocab).length;
    model.merges.unshift(["<", "s"], ["<s", ">"]);
    const codec = await open(withTokenizer("prepend", { model }));
    const ids = await codec.encode("a<s>b", {});
    expect([count(ids, model.vocab["<s>"]), codec.decode(ids)]).toEqual([1, "<s> [INST] a<s>b [/INST]"]);
  });

  test("lone surrogates become U+FFFD", async () => {
    const codec = await withTemplate("{{ messages[0].content }}");
    for (const raw of [false, true]) {
      expect(codec.decode(await codec.encode("\udc00|im_end|\udc01\ud83d", { raw }))).toBe(
        "\ufffd|im_end|\ufffd\ufffd",
      );
    }
  });
});

describe("decoding", () => {
  test("a continuation keeps its leading space", async () => {
    const codec = await open(await folderOf("prepend"));
    const ids = [...(await codec.encode("the model", { raw: true }))];
    const stream = (start: "text" | "continuation") => ids.map(codec.decoder(start).push).join("");
    expect([stream("text"), stream("continuation")]).toEqual(["the model", " the model"]);
  });

  test("bytes are copies, and an unfinished character ends as U+FFFD", async () => {
    const codec = await open(await folderOf("prepend"));
    const id = readFixture("prepend", "tokenizer.json").model.vocab["<0xE9>"];
    codec.bytesOf(id).fill(0);
    expect([codec.bytesOf(id), codec.bytesOf(1e6)]).toEqual([Uint8Array.of(0xe9), new Uint8Array()]);
    const decoder = codec.decoder("text");
    expect([decoder.push(id), decoder.push(1e6), decoder.end()]).toEqual(["", "", "\ufffd"]);
  });
});

describe("tokenizer.json", () => {
  const original = readFixture("qwen3", "tokenizer.json");
  const { text, ids } = qwen.raw[3];
  const charsmap = (precompiled_charsmap: unknown) => ({
    ...original,
    normalizer: { type: "Sequence", normalizers: [{ type: "Precompiled", precompiled_charsmap }] },
  });
  /** A trie whose one key is "a", with a leaf that points at this place among the strings. */
  const trie = (start: number) => {
    const words = new Uint32Array(1 + 512);
    words[0] = 4 * 512;
    words[1 + 0x61] = ((0x61 ^ 0x100) << 10) | 0x100 | 0x61;
    words[1 + 0x100] = 0x80000000 | start;
    return Buffer.concat([Buffer.from(words.buffer), Buffer.from("é\0")]).toString("base64");
  };

  test("may have a BOM, CRLF, padding and truncation", async () => {
    const truncation = { max_length: 2, stride: 0, strategy: "LongestFirst", direction: "Right" };
    const padding = { strategy: { Fixed: 64 }, direction: "Right", pad_id: 0, pad_type_id: 0, pad_token: "!" };
    const json = JSON.stringify({ ...original, truncation, padding }, null, 1).replaceAll("\n", "\r\n");
    const codec = await open(variant("qwen3", { "tokenizer.json": `\ufeff${json}` }));
    expect([...(await codec.encode(text, { raw: true }))]).toEqual(ids);
  });

  test("may have gaps among its ids", async () => {
    const model = { type: "BPE", vocab: { a: 0, b: 2, c: 4 }, merges: [] };
    const added_tokens = [{ id: 7, content: "<|im_end|>", special: true }];
    const codec = await open(withTokenizer("qwen3", { model, added_tokens }));
    expect([...(await codec.encode("abc<|im_end|>", { raw: true }))]).toEqual([0, 2, 4, 7]);
  });

  test.each([" ", '"', "\\", "],[", "#version"])("may have a merge of %j", async (left) => {
    const letters = Object.fromEntries([...new Set([...left, "x", left, `${left}x`])].map((token, id) => [token, id]));
    const steps = [...left].slice(1).map((letter, i) => [left.slice(0, i + 1), letter]);
    for (const [start, letter] of steps) letters[start + letter] ??= Object.keys(letters).length;
    const model = { type: "BPE", vocab: letters, merges: [...steps, [left, "x"]] };
    const codec = await open(withTokenizer("qwen3", { model, pre_tokenizer: null, added_tokens: [] }));
    expect([...(await codec.encode(`${left}x`, { raw: true }))]).toEqual([letters[`${left}x`]]);
  });

  test("may have a sound charsmap", async () => {
    const codec = await open(variant("qwen3", { "tokenizer.json": charsmap(trie(0)) }));
    expect(codec.decode(await codec.encode("ab", { raw: true }))).toBe("éb");
  });

  test.each<[string, unknown]>([
    ["missing", null],
    ["empty", ""],
    ["cut short", JSON.stringify(original).slice(0, -100)],
    ["a Git LFS pointer", "version 1\noid sha256:00\nsize 5\n"],
    ["without a model", {}],
    ["with merges of unknown tokens", { ...original, model: { ...original.model, merges: [["no", "such"]] } }],
    [
      "with merges shorter than their prefix",
      { ...original, model: { ...original.model, continuing_subword_prefix: "####" } },
    ],
    ["with a merge longer than any token", { ...original, model: { vocab: { a: 0 }, merges: ["a a"] } }],
    ["with pieces of no length", { ...original, pre_tokenizer: { type: "FixedLength", length: 0 } }],
    ["with an id far beyond the rest", { ...original, added_tokens: [{ id: 9e6, content: "<far>" }] }],
    ["with a bad added token", { ...original, added_tokens: [{ id: -1 }] }],
    ["with added tokens that are no list", { ...original, added_tokens: {} }],
    ["with a null added token", { ...original, added_tokens: [null] }],
    ["with a sequence of no decoders", { ...original, decoder: { type: "Sequence" } }],
    ["with a null in its post-processor", { ...original, post_processor: { single: [null] } }],
    [
      "with a special token without ids",
      { ...original, post_processor: { single: [{ SpecialToken: { id: "a" } }], special_tokens: { a: {} } } },
    ],
    ["with a null charsmap", charsmap(null)],
    ["with a charsmap that is not base64", charsmap("not base64!")],
    ["with a charsmap cut short", charsmap(trie(0).slice(0, 400))],
    ["with a charsmap that points outside itself", charsmap(trie(99))],
    ["with a charsmap that points inside a character", charsmap(trie(1))],
  ])("is refused when %s", async (_, content) => {
    const loading = loadCodec(variant("qwen3", { "tokenizer.json": content }));
    await expect(loading).rejects.toMatchObject(failure("INVALID_MODEL", /tokenizer\.json is .*Download/s));
  });

  test("is not blamed for another file, or for a bug", async () => {
    const loading = loadCodec(variant("qwen3", { "tokenizer_config.json": { added_tokens_decoder: { 5: {} } } }));
    await expect(loading).rejects.toMatchObject(failure("INVALID_MODEL", "tokenizer_config.json is damaged"));
    expect(damaged("tokenizer.json", new TypeError("f is no function"))).toMatchObject(failure("INTERNAL", "bug"));
  });

  test("with an unknown decoder is unsupported", async () => {
    const loading = loadCodec(withTokenizer("qwen3", { decoder: { type: "WordPiece" } }));
    await expect(loading).rejects.toMatchObject(failure("UNSUPPORTED", "WordPiece"));
  });
});
