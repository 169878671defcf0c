import { describe, expect, test } from "vitest";
import { type Embedder, loadEmbedder, loadReranker, Tensor } from "../../lib/index.js";
import { checkpoint, editWeights } from "../model/support.js";
import { failure } from "../support.js";
import {
  AS_STORED,
  type Case,
  type Changes,
  CUT,
  changed,
  cosine,
  expectedOf,
  fixture,
  norm,
  openEmbedder,
  openReranker,
  readJson,
  watchInputs,
} from "./support.js";

const POOLING = "1_Pooling/config.json";
const TRANSFORMER = "sentence_bert_config.json";
const SETTINGS = "config_sentence_transformers.json";
const caseOf = (name: string, index = 2) => expectedOf(name).cases[index] as Case;
const withModule = (name: string, type: string, path = "9_More"): Changes => ({
  "modules.json": [...readJson(fixture(name), "modules.json"), { type, path }],
});

async function expectMatch(embedder: Embedder, { text, vector }: Case) {
  expect(cosine(await embedder.embed(text), vector)).toBeGreaterThan(AS_STORED);
}

describe("pooling", () => {
  test.each([
    ["bert-mean", "mean", { "1_Pooling": null }],
    ["modernbert-cls", "cls", { "1_Pooling": null, "modules.json": null }],
    ["qwen3-last", "last", { "modules.json": null, "config.json": { architectures: ["Qwen3ForCausalLM"] } }],
    ["mpnet-mean", "mean", { [POOLING]: { pooling_mode: "max" } }],
    ["bert-mean", "mean", { [POOLING]: { pooling_mode_max_tokens: true } }],
  ] as const)("%s is not guessed, and the option %s supplies it", async (name, pooling, files) => {
    const folder = changed(name, files);
    await expect(loadEmbedder(folder)).rejects.toThrow('option pooling as "mean", "cls" or "last"');
    const embedder = await openEmbedder(folder, { pooling });
    await expectMatch(embedder, caseOf(name));
    expect(norm(await embedder.embed("a"))).toBeCloseTo(1, 5);
  });

  test("the option overrides the files", async () => {
    const folder = changed("modernbert-cls", { [POOLING]: { pooling_mode: "mean" } });
    await expectMatch(await openEmbedder(folder, { pooling: "cls" }), caseOf("modernbert-cls"));
  });

  test("the last token, in the older spelling", async () => {
    const older = JSON.stringify({ pooling_mode_mean_tokens: false, pooling_mode_lasttoken: true });
    await expectMatch(await openEmbedder(changed("qwen3-last", { [POOLING]: older })), caseOf("qwen3-last"));
  });
});

describe("settings", () => {
  test("a default prompt, a passage prompt, and a prompt's own control tokens", async () => {
    const prompts = { other: "query: ", passage: "the answer is: ", query: "a</s>no " };
    const folder = changed("xlm-roberta-prompts", { [SETTINGS]: { prompts, default_prompt_name: "other" } });
    const embedder = await openEmbedder(folder);
    const seen = watchInputs();
    const [query, document] = [caseOf("xlm-roberta-prompts", 8), caseOf("xlm-roberta-prompts", 12)];
    await embedder.embed(query.text);
    await embedder.embed(document.text, { role: "document" });
    expect(seen()).toMatchObject([query, document].map(({ tokens, skipped }) => ({ tokens, skipped })));
    await embedder.embed("a", { role: "query" });
    expect(seen()[0]?.tokens).toEqual([0, expect.any(Number), 2, expect.any(Number), expect.any(Number), 2]);
  });

  test("lengths by role, no longer than the weights take, and truncate_dim", async () => {
    const files = { [TRANSFORMER]: { max_seq_length: 9999, query_length: 8 }, [SETTINGS]: { truncate_dim: 16 } };
    const embedder = await openEmbedder(changed("mpnet-mean", files));
    expect(embedder).toMatchObject({ maxTokens: 300, dimensions: 16 });
    const { text, vector } = caseOf("mpnet-mean", 6);
    expect(cosine(await embedder.embed(text, CUT), vector.slice(0, 16))).toBeGreaterThan(AS_STORED);
    const seen = watchInputs();
    await embedder.embed(text, { role: "query", ...CUT });
    expect(seen()[0]?.tokens).toHaveLength(8);
  });

  test("padding and truncation stored in tokenizer.json, and a byte order mark, change nothing", async () => {
    const truncation = { max_length: 4, strategy: "LongestFirst", stride: 0 };
    const padding = { strategy: { Fixed: 128 }, direction: "Right", pad_id: 0, pad_type_id: 0, pad_token: "[PAD]" };
    const modules = `\ufeff${JSON.stringify(readJson(fixture("bert-mean"), "modules.json"))}\r\n`;
    const folder = changed("bert-mean", { "tokenizer.json": { truncation, padding }, "modules.json": modules });
    await expectMatch(await openEmbedder(folder), caseOf("bert-mean"));
  });

  test.each<[string, Changes]>([
    ["qwen3-reranker", { "modules.json": null, [TRANSFORMER]: null, [SETTINGS]: null, "chat_template.jinja": null }],
    [
      "bert-reranker",
      { "tokenizer.json": { post_processor: { type: "BertProcessing", cls: ["[CLS]", 2], sep: ["[SEP]", 3] } } },
    ],
  ])("%s in its older form", async (name, files) => {
    const { query, text, score } = caseOf(name, 1);
    const reranker = await openReranker(changed(name, files));
    expect((await reranker.rerank(query, [text]))[0]?.score).toBeCloseTo(score, 3);
  });
});

test.each<[string, Changes, string, string]>([
  ["bert-mean", withModule("bert-mean", "sentence_transformers.models.LayerNorm"), "UNSUPPORTED", "module LayerNorm"],
  ["roberta-mean", withModule("roberta-mean", "custom.Normalize"), "UNSUPPORTED", "custom.Normalize"],
  ["roberta-mean", withModule("roberta-mean", "sentence_transformers.Dense", "../x"), "INVALID_MODEL", "within"],
  ["bert-mean", { "modules.json": [{ type: "sentence_transformers.Router", path: "" }] }, "UNSUPPORTED", "Router"],
  ["bert-mean", { "modules.json": "[{" }, "INVALID_MODEL", "modules.json"],
  ["bert-mean", { "config.json": null }, "INVALID_MODEL", "config.json is missing"],
  ["bert-mean", { "config.json": { model_type: "nomic_bert" } }, "UNSUPPORTED", "nomic_bert"],
  ["bert-mean", { "config.json": { model_type: "whisper" } }, "UNSUPPORTED", "loadTranscriber"],
  ["bert-mean", { "tokenizer.json": null }, "INVALID_MODEL", "tokenizer.json is missing"],
  ["bert-mean", { "tokenizer.json": { post_processor: { type: "Other" } } }, "INVALID_MODEL", "post-processor"],
  ["bert-mean", { [TRANSFORMER]: { max_seq_length: "long" } }, "INVALID_MODEL", "max_seq_length"],
  ["bert-mean", { [TRANSFORMER]: { max_seq_length: 2 } }, "INVALID_MODEL", "none of its 2 tokens"],
  ["bert-mean", { [TRANSFORMER]: { modality_config: { message: {} } } }, "UNSUPPORTED", "chat template"],
  ["bert-cls-dense", { "2_Dense/config.json": { activation_function: "torch.nn.GELU" } }, "UNSUPPORTED", "GELU"],
  ["bert-cls-dense", { "2_Dense/config.json": { use_residual: true } }, "UNSUPPORTED", "use_residual"],
  ["bert-cls-dense", { "3_Dense/config.json": { out_features: 25 } }, "INVALID_MODEL", ""],
  ["bert-cls-dense", { "3_Dense/model.safetensors": null }, "UNSUPPORTED", "3_Dense has no model.safetensors"],
  ["bert-reranker", {}, "UNSUPPORTED", "loadReranker"],
  ["qwen3-reranker", {}, "UNSUPPORTED", "loadReranker"],
])("loadEmbedder refuses %s with %j", async (name, files, code, message) => {
  await expect(loadEmbedder(changed(name, files))).rejects.toMatchObject(failure(code, message));
});

test.each<[string, Changes, string]>([
  ["bert-mean", {}, "loadEmbedder"],
  ["bert-mean", { "modules.json": null }, "loadEmbedder"],
  ["qwen3-last", { "config.json": { architectures: ["Qwen3ForCausalLM"] } }, "loadEmbedder"],
  ["bert-reranker", withModule("bert-reranker", "sentence_transformers.Dense"), "module Dense"],
  ["qwen3-reranker", { "chat_template.jinja": "{{ messages }}" }, "prompt other than"],
  ["qwen3-reranker", { "1_LogitScore/config.json": { false_token_id: null } }, "two tokens"],
])("loadReranker refuses %s with %j", async (name, files, message) => {
  await expect(loadReranker(changed(name, files))).rejects.toMatchObject(failure("UNSUPPORTED", message));
});

test("a language model is sent to loadModel", async () => {
  await expect(loadEmbedder(checkpoint("llama-f32"))).rejects.toMatchObject(failure("INVALID_ARGUMENT", "loadModel"));
  await expect(loadReranker(checkpoint("llama-f32"))).rejects.toMatchObject(failure("UNSUPPORTED", "loadModel"));
});

describe("a head with several labels", () => {
  function withLabels(...gains: number[]) {
    const id2label = Object.fromEntries(gains.map((_, i) => [i, `LABEL_${i}`]));
    return editWeights(changed("bert-reranker", { "config.json": { id2label } }), (weights) => ({
      ...weights,
      "classifier.weight": Tensor.from(gains, [gains.length, 1]).mul(weights["classifier.weight"] as Tensor),
      "classifier.bias": Tensor.from(gains).mul(weights["classifier.bias"] as Tensor),
    }));
  }

  test("of two, the score is the probability of the second", async () => {
    const { query, text, score } = caseOf("bert-reranker", 1);
    const reranker = await openReranker(await withLabels(1, 2));
    expect((await reranker.rerank(query, [text]))[0]?.score).toBeCloseTo(score, 3);
  });

  test("three are refused", async () => {
    await expect(loadReranker(await withLabels(1, 2, 3))).rejects.toMatchObject(failure("UNSUPPORTED", "3 labels"));
  });
});

test("weights that give NaN are NON_FINITE", async () => {
  const name = "embeddings.LayerNorm.bias";
  const spoil = (weights: Record<string, Tensor>) => ({ ...weights, [name]: (weights[name] as Tensor).log() });
  const embedder = await openEmbedder(await editWeights(changed("bert-mean", {}), spoil));
  await expect(embedder.embed("a")).rejects.toMatchObject(failure("NON_FINITE", "NaN"));
});

test("a load reports progress, and can be aborted from there", async () => {
  const controller = new AbortController();
  const options = { signal: controller.signal, onProgress: () => controller.abort("enough") };
  await expect(loadEmbedder(fixture("bert-mean"), options)).rejects.toBe("enough");
  await expect(loadReranker(fixture("bert-reranker"), options)).rejects.toBe("enough");
});
