import { loadModel } from "mlx-inference";
import { z } from "zod";

const [source = "ibm-granite/granite-3.3-2b-instruct"] = process.argv.slice(2);
const model = await loadModel(source, { quantize: 4 });

const question = "How many pens are in 3 boxes of 12?";
const schema = z.object({ pens: z.int() });
console.log(`> ${question}\n`);
for await (const event of model.stream(question, { reasoning: { maxTokens: 120 }, schema, temperature: 0 })) {
  if (event.type === "reasoning") process.stdout.write(event.text);
  if (event.type === "finish") {
    const { object, usage } = event.reply;
    console.log(`\n\n${object?.pens} pens, after ${usage.reasoningTokens} tokens of reasoning`);
  }
}
await model.dispose();
