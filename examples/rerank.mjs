import { loadReranker } from "mlx-inference";

const query = "At what temperature does water boil?";
const documents = [
  "Water freezes at 0 degrees Celsius.",
  "Boil the pasta for about nine minutes.",
  "At sea level, water boils at 100 degrees Celsius.",
  "The temperature on Mars can fall below -100 degrees.",
];

const reranker = await loadReranker("cross-encoder/ms-marco-MiniLM-L6-v2", { quantize: 8 });
const best = await reranker.rerank(query, documents, { topK: 3 });
await reranker.dispose();

console.log(`> ${query}\n`);
for (const { index, score } of best) console.log(score.toFixed(3), documents[index]);
