import { randomUUID } from "node:crypto";
import { boolean, type Check, integer, listOf, nonEmptyString, oneOf, string } from "../../checks.js";
import { ApiError, refusal, toApiError } from "../errors.js";
import type { Exchange } from "../exchange.js";
import { fields, idle, oneOrMany, only } from "../fields.js";

const MAX_INPUTS = 2048;
const MAX_DOCUMENTS = 10_000;
const overflow = oneOf("truncate", "error");

/** The library calls the inputs `texts`. */
function blameInput(error: unknown): never {
  const { status, code, message } = toApiError(error);
  throw status === 400 ? new ApiError(status, code, message.replace(/^texts\b/, "input"), "input") : error;
}

const inputs: Check<string[]> = (value, name) => {
  const first = Array.isArray(value) ? value[0] : value;
  if (first === undefined) throw refusal(name, `${name} must hold at least one text.`);
  if (typeof first === "number" || Array.isArray(first)) {
    throw refusal(name, `${name} must be text, since token ids from another tokenizer mean nothing to this model.`);
  }
  return oneOrMany(string, MAX_INPUTS)(value, name);
};

const embeddingRequest = fields(
  {
    model: string,
    input: inputs,
    encoding_format: oneOf("float", "base64"),
    dimensions: integer(1, 2 ** 31 - 1),
    user: idle,
    input_type: oneOf("query", "document"),
    overflow,
  },
  "input",
);

export async function embeddings(exchange: Exchange): Promise<Response> {
  const body = embeddingRequest(await exchange.json(), "");
  const { name, model } = exchange.take("embedder", body.model);
  const { input, dimensions, overflow = "error" } = body;
  if (dimensions && dimensions > model.dimensions) {
    throw refusal("dimensions", `dimensions must be at most ${model.dimensions} for this model.`);
  }
  const options = { role: body.input_type, signal: exchange.signal };
  const vectors = await model.embed(input, { ...options, dimensions, overflow }).catch(blameInput);
  const counts = await Promise.all(input.map((text) => model.countTokens(text, options)));
  const tokens = counts.reduce((sum, count) => sum + Math.min(count, model.maxTokens), 0);
  const encode = (vector: Float32Array) =>
    body.encoding_format === "base64"
      ? Buffer.from(vector.buffer, vector.byteOffset, vector.byteLength).toString("base64")
      : Array.from(vector);
  return Response.json({
    object: "list",
    model: name,
    data: vectors.map((vector, index) => ({ object: "embedding", index, embedding: encode(vector) })),
    usage: { prompt_tokens: tokens, total_tokens: tokens },
  });
}

const documentFields = fields({ text: string }, "text");
const document: Check<string> = (value, name) => (typeof value === "string" ? value : documentFields(value, name).text);

const rerankRequest = fields(
  {
    model: string,
    query: string,
    documents: listOf(document, MAX_DOCUMENTS),
    top_n: integer(1, Number.MAX_SAFE_INTEGER),
    return_documents: boolean,
    max_tokens_per_doc: only(4096),
    rank_fields: only(["text"]),
    priority: idle,
    user: idle,
    instruction: nonEmptyString,
    overflow,
  },
  "query",
  "documents",
);

export async function rerank(exchange: Exchange): Promise<Response> {
  const body = rerankRequest(await exchange.json(), "");
  const { name, model } = exchange.take("reranker", body.model);
  const { query, documents, top_n: topK, instruction, overflow = "truncate" } = body;
  const ranked = await model.rerank(query, documents, { topK, instruction, overflow, signal: exchange.signal });
  const results = ranked.map(({ index, score }) => ({
    index,
    relevance_score: score,
    ...(body.return_documents && { document: { text: documents[index] } }),
  }));
  return Response.json({ id: `rerank-${randomUUID()}`, model: name, results });
}
