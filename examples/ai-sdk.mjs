import { cosineSimilarity, embedMany, generateText, Output, streamText } from "ai";
import { createMlx } from "mlx-inference/ai-sdk";
import { z } from "zod";

const [source = "HuggingFaceTB/SmolLM2-360M-Instruct"] = process.argv.slice(2);
const mlx = createMlx({ quantize: 8 });
const model = mlx(source);

const prompt = "In one sentence, why is the sky blue?";
console.log(`> ${prompt}\n`);
for await (const text of streamText({ model, prompt, maxOutputTokens: 60 }).textStream) process.stdout.write(text);

const { output } = await generateText({
  model,
  prompt: 'Give the city and the number of nights as JSON: "We stay in Lisbon for 4 nights."',
  output: Output.object({ schema: z.object({ city: z.string().max(30), nights: z.int().min(1).max(30) }) }),
});
console.log("\n\nBooking:", output);

const { embeddings } = await embedMany({
  model: mlx.embeddingModel("sentence-transformers/all-MiniLM-L6-v2"),
  values: ["A hotel room in Lisbon", "Somewhere to sleep in Portugal"],
});
console.log("Similarity:", cosineSimilarity(embeddings[0], embeddings[1]).toFixed(2));

await mlx.dispose();
