import { loadModel } from "mlx-inference";
import { withProgress } from "../dist/cli/progress-bar.js";

const source = "HuggingFaceTB/SmolLM2-360M-Instruct";
const question = "Why is the sky blue? Answer in one short paragraph.";

console.error(source);
const model = await withProgress((onProgress) => loadModel(source, { quantize: 8, onProgress }));

console.log(`\n> ${question}\n`);
for await (const event of model.stream(question, { temperature: 0, maxTokens: 200 })) {
  if (event.type === "text") process.stdout.write(event.text);
  if (event.type === "finish") {
    const { usage, timings } = event.reply;
    console.log(`\n\n${usage.completionTokens} tokens, ${timings.tokensPerSecond.toFixed(1)} tok/s`);
  }
}
await model.dispose();
