import { loadEmbedder } from "mlx-inference";

const query = "How do I keep bread from going stale?";
const documents = [
  "The night train to the coast leaves at ten.",
  "Wrap the loaf in a cloth and store it in a cool place.",
  "Sourdough needs a starter that is fed every day.",
  "A bicycle chain lasts longer if it is kept clean and oiled.",
];

const embedder = await loadEmbedder("sentence-transformers/all-MiniLM-L6-v2", { quantize: 8 });
const wanted = await embedder.embed(query, { role: "query" });
const vectors = await embedder.embed(documents, { role: "document" });
await embedder.dispose();

// This model's vectors have a length of 1, so their dot product is their cosine.
const matches = vectors.map((vector, index) => ({
  text: documents[index],
  cosine: vector.reduce((sum, value, i) => sum + value * wanted[i], 0),
}));
console.log(`> ${query}\n`);
for (const { text, cosine } of matches.sort((a, b) => b.cosine - a.cosine)) console.log(cosine.toFixed(3), text);
