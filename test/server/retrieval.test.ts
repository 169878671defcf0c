import { expect, test } from "vitest";
import { kindOf } from "../../lib/server/kind.js";
import { CHECKPOINTS, checkpoint } from "../model/support.js";
import { AS_STORED, cosine, EMBEDDERS, expectedOf, fixture, norm, RERANKERS } from "../retrieval/support.js";
import { refused, shareServer } from "./support.js";

const [EMBEDDER, RERANKER] = ["xlm-roberta-prompts", "bert-reranker"];
const { client } = await shareServer({ models: { "acme/embed": fixture(EMBEDDER), rank: fixture(RERANKER) } });
const embed = (fields: object) => client.embeddings.create({ model: "acme/embed", input: "Hi", ...fields });

test("a model's kind is told from its files", async () => {
  for (const name of EMBEDDERS) expect(await kindOf(fixture(name), {}), name).toBe("embedder");
  for (const name of RERANKERS) expect(await kindOf(fixture(name), {}), name).toBe("reranker");
  for (const name of CHECKPOINTS) expect(await kindOf(checkpoint(name), {}), name).toBe("language");
});

test("models are listed by their names", async () => {
  const { data } = await client.models.list();
  expect(data).toMatchObject([
    { id: "acme/embed", object: "model", kind: "embedder" },
    { id: "rank", kind: "reranker" },
  ]);
  expect(await client.models.retrieve("acme/embed")).toEqual(data[0]);
  await expect(client.models.retrieve("other")).rejects.toMatchObject(refused(404, "model", "acme/embed, rank"));
});

test.each([undefined, "query", "document"])("vectors for the role %s are sentence-transformers'", async (role) => {
  const cases = expectedOf(EMBEDDER).cases.filter((one) => (one.role ?? undefined) === role);
  const fields = { input: cases.map(({ text }) => text), input_type: role, overflow: "truncate" };
  const { data, usage } = await embed(fields);
  expect(data.map(({ index }) => index)).toEqual([...cases.keys()]);
  for (const [i, { vector }] of cases.entries()) expect(cosine(data[i].embedding, vector)).toBeGreaterThan(AS_STORED);
  const tokens = cases.reduce((sum, { tokens }) => sum + tokens.length, 0);
  expect(usage).toEqual({ prompt_tokens: tokens, total_tokens: tokens });
  expect((await embed({ ...fields, encoding_format: "float" })).data).toEqual(data);
});

test("dimensions shortens and normalises", async () => {
  const [{ embedding }] = (await embed({ dimensions: 8 })).data;
  expect(norm(embedding)).toBeCloseTo(1, 5);
  expect(cosine(embedding, (await embed({})).data[0].embedding.slice(0, 8))).toBeCloseTo(1, 5);
});

test.each([
  [{ input: [] }, 400, "input", "at least one"],
  [{ input: [[1, 2]] }, 400, "input", "token ids"],
  [{ input: Array(2049).fill("a") }, 400, "input", "2048"],
  [{ input: ["a", "long ".repeat(900)] }, 400, "input", "input[1] is longer"],
  [{ dimensions: 9999 }, 400, "dimensions", "at most"],
  [{ model: "rank" }, 400, "model", "is a reranker"],
  [{ model: fixture("bert-mean") }, 404, "model", "no model"],
])("refusal %#", (fields, status, param, message) =>
  expect(embed(fields)).rejects.toMatchObject(refused(status, param, message)),
);

test("reranking gives the reference's scores, best first", async () => {
  const { cases } = expectedOf(RERANKER);
  const { query } = cases.find((one, index) => one.query === cases[index + 1]?.query);
  const own = cases.filter((one) => one.query === query);
  const documents = own.map(({ text }, index) => (index % 2 ? { text } : text));
  const best = [...own.entries()].sort(([, a], [, b]) => b.score - a.score);
  const results = best.map(([index, { score }]) => ({ index, relevance_score: expect.closeTo(score, 3) }));
  expect(results).toHaveLength(2);
  const rerank = (fields: object) => client.post("/rerank", { body: { query, documents, ...fields } });
  expect(await rerank({})).toEqual({ id: expect.any(String), model: "rank", results });
  expect(await rerank({ return_documents: true })).toMatchObject({
    results: best.map(([, { text }]) => ({ document: { text } })),
  });
  expect(await rerank({ top_n: 1 })).toMatchObject({ results: results.slice(0, 1) });
  await expect(rerank({ max_tokens_per_doc: 5 })).rejects.toMatchObject(refused(400, "max_tokens_per_doc"));
});
