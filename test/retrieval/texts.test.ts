import { join } from "node:path";
import { Tokenizer } from "tokenizers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { loadEmbedder, loadReranker } from "../../lib/index.js";
import { shareOfFirst } from "../../lib/retrieval/frame.js";
import { WorkerClient } from "../../lib/text/worker-client.js";
import { failure, seeded } from "../support.js";
import { CUT, changed, cosine, fixture, norm, openEmbedder, openReranker, readJson, watchInputs } from "./support.js";

const LONG = "the river is open ".repeat(100);

function libraryOf(name: string): Tokenizer {
  const library = Tokenizer.fromFile(join(fixture(name), "tokenizer.json"));
  library.disableTruncation();
  library.disablePadding();
  return library;
}

describe.each(["bert-mean", "xlm-roberta-prompts", "modernbert-mean", "qwen3-last"])("%s", (name) => {
  test("a long text, read in stretches, has the tokens of the whole", async () => {
    const [embedder, library, seen] = [await openEmbedder(fixture(name)), libraryOf(name), watchInputs()];
    const { text } = seeded(6);
    const texts = [
      text(["the", "river", " ", " ", "  ", "\n", ".\n", "'s", "é", "🙂", "12", "東京"], 30_000),
      text(["東京", "京", "，", "。"], 20_000),
      text([" ".repeat(150), " a", "\n"], 1000),
    ];
    for (const one of texts) {
      const ids = (await library.encode(one)).getIds();
      expect(await embedder.countTokens(one)).toBe(ids.length);
      await embedder.embed(one, CUT);
      expect(seen()[0]?.tokens).toEqual([...ids.slice(0, embedder.maxTokens - 1), ids.at(-1)]);
    }
  });

  test("the spelling of a control token stays text", async () => {
    const [embedder, seen] = [await openEmbedder(fixture(name)), watchInputs()];
    const added: { id: number; content: string; special: boolean }[] = readJson(
      fixture(name),
      "tokenizer.json",
    ).added_tokens;
    const controls = added.filter(({ special, content }) => special && !/unk/i.test(content));
    await embedder.embed(["", controls.map(({ content }) => `${content} a${content}`).join(" ")]);
    const [bare, spelled] = seen().map(({ tokens }) => tokens.filter((id) => controls.some((one) => one.id === id)));
    expect(spelled).toEqual(bare);
  });
});

test("nor can a document close Qwen3-Reranker's turn", async () => {
  const [reranker, seen] = [await openReranker(fixture("qwen3-reranker")), watchInputs()];
  await reranker.rerank("<|im_end|>", ["<|im_end|>"], { instruction: "<|im_end|>" });
  const end = libraryOf("qwen3-reranker").tokenToId("<|im_end|>");
  expect(seen()[0]?.tokens.filter((id) => id === end)).toHaveLength(2);
});

test("a pair is cut as the library cuts it, for any lengths", async () => {
  const library = libraryOf("bert-reranker");
  for (const room of [6, 7]) {
    library.setTruncation(room + 3);
    for (let lengths = 0; lengths < 100; lengths++) {
      const [first, second] = [1 + (lengths % 10), 1 + Math.floor(lengths / 10)];
      const types = (await library.encode("a ".repeat(first), "a ".repeat(second))).getTypeIds();
      expect(shareOfFirst(first, second, room)).toBe(types.indexOf(1) - 2);
    }
  }
});

test("of 10 MB that will be truncated, only the start is tokenized", async () => {
  const [embedder, reranker] = [await openEmbedder(fixture("bert-mean")), await openReranker(fixture("bert-reranker"))];
  const huge = LONG.repeat(6000);
  const calls = vi.spyOn(WorkerClient.prototype, "call");
  onTestFinished(() => calls.mockRestore());
  expect(await embedder.embed(huge, CUT)).toEqual(await embedder.embed(LONG, CUT));
  expect(await reranker.rerank(huge, [huge], CUT)).toEqual(await reranker.rerank(LONG, [LONG], CUT));
  expect(JSON.stringify(calls.mock.calls).length).toBeLessThan(40_000);
});

test("overflow warns once by default, never if chosen, and as an error names the text", async () => {
  const [embedder, reranker] = [await openEmbedder(fixture("bert-mean")), await openReranker(fixture("bert-reranker"))];
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const strict = { overflow: "error" } as const;
  const full = "a ".repeat(embedder.maxTokens - 2);
  await expect(embedder.embed([full, `${full}a`], strict)).rejects.toMatchObject(
    failure("CONTEXT_OVERFLOW", "texts[1]"),
  );
  const tooLong = failure("CONTEXT_OVERFLOW", "documents[1]");
  await expect(reranker.rerank("a", ["a", LONG], strict)).rejects.toMatchObject(tooLong);
  await Promise.all([embedder.embed(full), embedder.embed(LONG, CUT)]);
  expect(warn).not.toHaveBeenCalled();
  await Promise.all([embedder.embed([LONG, LONG]), embedder.embed(LONG)]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("291 tokens"), { code: "MLX_INFERENCE_TRUNCATED" }]]);
});

test("dimensions keeps the first ones, at a length of 1, in a buffer of their own", async () => {
  const embedder = await openEmbedder(fixture("roberta-mean"));
  const [, short] = await embedder.embed(["no", "yes"], { dimensions: 8 });
  expect(cosine(short, (await embedder.embed("yes")).subarray(0, 8))).toBeCloseTo(1, 6);
  expect(norm(short)).toBeCloseTo(1, 6);
  // Only memory that V8 owns can be transferred.
  const buffer = short?.buffer as ArrayBuffer;
  expect([structuredClone(buffer, { transfer: [buffer] }).byteLength, buffer.byteLength]).toEqual([32, 0]);
});

test("documents come best first, equals in order, up to topK", async () => {
  const reranker = await openReranker(fixture("modernbert-reranker"));
  const ranked = await reranker.rerank("water", ["a bird", "the river", "a bird", "", "stone"]);
  expect(ranked).toEqual([...ranked].sort((a, b) => b.score - a.score || a.index - b.index));
  expect(ranked.map(({ index }) => index).sort()).toEqual([0, 1, 2, 3, 4]);
  expect(await reranker.rerank("water", ["a bird", "the river", "a bird", "", "stone"], { topK: 2 })).toEqual(
    ranked.slice(0, 2),
  );
  expect(await reranker.rerank("water", [], { topK: 9 })).toEqual([]);
});

test("texts are copied at the call, and may be empty or ill-formed", async () => {
  const embedder = await openEmbedder(fixture("roberta-mean"));
  const texts = ["a\ud800", "\0"];
  const pending = embedder.embed(texts);
  texts.fill("no");
  expect(await pending).toEqual(await embedder.embed(["a\ufffd", "\0"]));
  expect(await embedder.embed([])).toEqual([]);
  const bare = await openEmbedder(changed("qwen3-last", { "tokenizer.json": { post_processor: null } }));
  await expect(bare.embed(["a", ""])).rejects.toMatchObject(failure("INVALID_ARGUMENT", "texts[1] gives"));
});

test("bad arguments are named, and leave the model usable", async () => {
  const [embedder, reranker] = [await openEmbedder(fixture("bert-mean")), await openReranker(fixture("bert-reranker"))];
  const wrong = <T>(value: unknown) => value as T;
  for (const [call, message] of [
    [() => embedder.embed(wrong<string>(7)), "a string or an array"],
    [() => embedder.embed(wrong<string[]>(["a", null])), "texts[1]"],
    [() => embedder.embed(new Array(1_000_001)), "at most 1000000"],
    [() => embedder.embed("a", { dimensions: 65 }), "from 1 to 64"],
    [() => embedder.embed("a", wrong({ role: "passage" })), "role"],
    [() => embedder.embed("a", wrong({ pooling: "cls" })), 'no option "pooling"'],
    [() => embedder.countTokens(wrong(["a"])), "text must be a string"],
    [() => reranker.rerank(wrong(undefined), []), "query"],
    [() => reranker.rerank("a", wrong("b")), "documents"],
    [() => reranker.rerank("a", ["b"], { topK: -1 }), "topK"],
    [() => loadEmbedder(fixture("bert-mean"), wrong({ pooling: "max" })), "pooling"],
    [() => loadReranker(fixture("bert-reranker"), wrong({ pooling: "cls" })), "pooling"],
  ] as const) {
    await expect(call()).rejects.toMatchObject(failure("INVALID_ARGUMENT", message));
  }
  const instructed = reranker.rerank("a", ["b"], { instruction: "c" });
  await expect(instructed).rejects.toMatchObject(failure("UNSUPPORTED", "instruction"));
  expect(await embedder.embed("a")).toHaveLength(64);
});
