import { serve } from "mlx-inference/server";
import OpenAI from "openai";

const [source = "HuggingFaceTB/SmolLM2-360M-Instruct"] = process.argv.slice(2);
const server = await serve({
  models: {
    chat: { source, quantize: 8 },
    search: "sentence-transformers/all-MiniLM-L6-v2",
  },
  port: 0,
});

try {
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none" });
  const question = "What is the capital of France?";
  console.log(`> ${question}\n`);
  const stream = await client.chat.completions.create({
    model: "chat",
    messages: [{ role: "user", content: question }],
    max_completion_tokens: 60,
    temperature: 0,
    stream: true,
  });
  for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");

  const { data, usage } = await client.embeddings.create({ model: "search", input: question });
  console.log(`\n\nIts ${usage.prompt_tokens} tokens embed as ${data[0]?.embedding.length} numbers.`);
} finally {
  await server.close();
}
