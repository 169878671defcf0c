import { readFileSync } from "node:fs";
import { embed, embedMany, rerank, streamTranscription, transcribe } from "ai";
import { expect, test } from "vitest";
import { AS_STORED, cosine, expectedOf, fixture, norm, openEmbedder, openReranker } from "../retrieval/support.js";
import { pathOf, RATE, share, speech } from "../speech/support.js";
import { failure } from "../support.js";
import { all, features, mlx } from "./support.js";

const CUT = { overflow: "truncate" };

test.each(["query", "document", undefined])("embedMany matches sentence-transformers in the role %s", async (role) => {
  const cases = expectedOf("xlm-roberta-prompts").cases.filter((one) => one.role === role);
  const { embeddings, usage, warnings } = await embedMany({
    model: mlx.embeddingModel(fixture("xlm-roberta-prompts")),
    values: cases.map(({ text }) => text),
    providerOptions: { mlx: { role, ...CUT } },
  });
  expect(embeddings.length).toBeGreaterThan(0);
  for (const [i, { vector }] of cases.entries()) expect(cosine(embeddings[i], vector)).toBeGreaterThan(AS_STORED);
  expect([usage.tokens, warnings]).toEqual([cases.flatMap(({ tokens }) => tokens).length, []]);
});

test("embed takes dimensions, and embedMany more texts than one call holds", async () => {
  const model = mlx.embeddingModel(await openEmbedder(fixture("bert-mean")));
  const { embedding } = await embed({ model, value: "2048", dimensions: 8 });
  expect([Array.isArray(embedding), embedding.length, norm(embedding)]).toEqual([true, 8, expect.closeTo(1)]);
  const { embeddings } = await embedMany({ model, values: Array.from(Array(2049).keys(), String), dimensions: 8 });
  expect(embeddings.at(-1)).toEqual(embedding);
});

test("rerank orders texts and objects", async () => {
  const reranker = await openReranker(fixture("qwen3-reranker"));
  const objects = ["rain", "a train", "bread"].map((text) => ({ text }));
  const texts = objects.map((one) => JSON.stringify(one));
  const options = { instruction: "Find food", ...CUT };
  const wanted = await reranker.rerank("loaf", texts, { ...options, topK: 2 });
  const model = mlx.rerankingModel(fixture("qwen3-reranker"));
  for (const documents of [texts, objects]) {
    const { ranking } = await rerank({ model, query: "loaf", documents, topN: 2, providerOptions: { mlx: options } });
    expect(ranking).toEqual(
      wanted.map(({ index, score }) => ({ originalIndex: index, score, document: documents[index] })),
    );
  }
});

const whisper = await share({ quantize: 8 });
const model = mlx.transcriptionModel(whisper);
const QUICK = { language: "en", fitWindow: true };
const providerOptions = { mlx: QUICK };

test("transcribe gives segments and words", async () => {
  const wanted = await whisper.transcribe(pathOf(1), { ...QUICK, words: true });
  const audio = readFileSync(pathOf(1));
  const result = await transcribe({
    model,
    audio,
    providerOptions,
    timestampGranularities: ["word"],
    headers: { a: "b" },
  });
  const timed = ({ text, start, end }) => ({ text, startSecond: start, endSecond: end });
  expect(result).toMatchObject({
    text: expect.stringContaining("young man"),
    language: "en",
    durationInSeconds: wanted.duration,
    segments: wanted.segments.map(timed),
    words: wanted.segments.flatMap(({ words }) => words).map(timed),
  });
  expect(features(result.warnings)).toEqual(["unsupported: headers"]);
  await expect(transcribe({ model, audio: new Uint8Array(0) })).rejects.toMatchObject({ code: "INVALID_MEDIA" });
});

test("live audio is transcribed, wherever its chunks are cut", async () => {
  const bytes = Buffer.from(Int16Array.from(speech(1), (sample) => sample * 32_768).buffer);
  const audio = ReadableStream.from([bytes.subarray(0, 1001), bytes.subarray(1001).toString("base64")]);
  const inputAudioFormat = { type: "audio/pcm", rate: RATE };
  const result = streamTranscription({ model, audio, inputAudioFormat, providerOptions });
  const finals = (await all(result.fullStream)).filter(({ type }) => type === "transcript-final");
  expect(await result.text).toContain("young man");
  expect(finals).toMatchObject(await result.segments);

  const telephone = streamTranscription({
    model,
    audio: new ReadableStream(),
    inputAudioFormat: { type: "audio/pcmu" },
  });
  await expect(telephone.text).rejects.toMatchObject(failure("UNSUPPORTED", "audio/pcm"));
});
