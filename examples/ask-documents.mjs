// Answers a question from a folder of .md and .txt files, and names its sources.

import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { loadEmbedder, loadModel, loadReranker } from "mlx-inference";
import { z } from "zod";

const [folder, question, source = "HuggingFaceTB/SmolLM2-1.7B-Instruct"] = process.argv.slice(2);
if (!question) {
  console.error("Usage: node examples/ask-documents.mjs <folder> <question> [model]");
  process.exit(2);
}

const [embedder, reranker, model] = await Promise.all([
  loadEmbedder("sentence-transformers/all-MiniLM-L6-v2", { quantize: 8 }),
  loadReranker("cross-encoder/ms-marco-MiniLM-L6-v2", { quantize: 8 }),
  loadModel(source, { quantize: 8 }),
]);

/**
 * A paragraph, or its halves until the embedder can read each whole.
 * @param {string} text
 * @returns {Promise<string[]>}
 */
async function piecesOf(text) {
  if ((await embedder.countTokens(text)) <= embedder.maxTokens) return [text];
  const middle = Math.floor(text.length / 2);
  const space = text.lastIndexOf(" ", middle);
  const cut = space > 0 ? space : middle;
  return [...(await piecesOf(text.slice(0, cut))), ...(await piecesOf(text.slice(cut)))];
}

/** @type {{ file: string, text: string }[]} */
const passages = [];
for (const entry of await readdir(folder, { recursive: true, withFileTypes: true })) {
  if (!entry.isFile() || !/\.(md|txt)$/i.test(entry.name)) continue;
  const file = join(entry.parentPath ?? entry.path, entry.name);
  for (const paragraph of (await readFile(file, "utf8")).split(/\n\s*\n/).filter((text) => text.trim())) {
    for (const text of await piecesOf(paragraph.replace(/\s+/g, " ").trim())) passages.push({ file, text });
  }
}
if (passages.length === 0) {
  console.error(`${folder} has no text in .md or .txt files.`);
  process.exit(1);
}

// The embedder finds twenty candidates among all, and the slower reranker the best three of those.
const textsOf = (/** @type {typeof passages} */ some) => some.map(({ text }) => text);
const query = await embedder.embed(question, { role: "query" });
const vectors = await embedder.embed(textsOf(passages), { role: "document" });
const candidates = passages
  .map((passage, i) => ({ ...passage, cosine: vectors[i].reduce((sum, x, j) => sum + x * query[j], 0) }))
  .sort((a, b) => b.cosine - a.cosine)
  .slice(0, 20);
const best = (await reranker.rerank(question, textsOf(candidates), { topK: 3 })).map(({ index }) => candidates[index]);

// The schema leaves no way to cite a passage that was not shown.
const schema = z.object({
  answer: z.string().max(400),
  sources: z.array(z.int().min(1).max(best.length)).min(1).max(best.length),
});
const shown = best.map(({ text }, i) => `[${i + 1}] ${text}`).join("\n\n");
const task = 'Reply in JSON, with a sentence as "answer" and the numbers of the passages that it is from as "sources".';
const { object } = await model.generate(`${shown}\n\nQuestion: ${question}\n${task}`, { schema, temperature: 0 });

if (!object) throw new Error("The answer was cut short.");
console.log(`${object.answer}\n`);
for (const number of new Set(object.sources))
  console.log(`[${number}] ${best[number - 1].file}: ${best[number - 1].text}`);
await Promise.all([embedder.dispose(), reranker.dispose(), model.dispose()]);
