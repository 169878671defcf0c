import { loadModel } from "mlx-inference";

const [source = "HuggingFaceTB/SmolLM2-135M-Instruct"] = process.argv.slice(2);
const model = await loadModel(source, { quantize: 8 });

const prompt = "The capital of Peru is";
const cities = [" Lima", " Quito", " Madrid"];
const scores = await model.score(prompt, cities, { raw: true });
for (const [i, { logprob }] of scores.entries())
  console.log(`${logprob.toFixed(2).padStart(7)}  ${prompt}${cities[i]}`);

console.log("\nPerplexity");
for (const text of ["The cat sat on the mat and fell asleep.", "Mat the on asleep sat and cat fell the."]) {
  console.log(`${(await model.perplexity(text)).toFixed(0).padStart(7)}  ${text}`);
}
await model.dispose();
