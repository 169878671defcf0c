import { loadModel } from "mlx-inference";

const [source = "HuggingFaceTB/SmolLM2-135M-Instruct"] = process.argv.slice(2);
const model = await loadModel(source, { quantize: 8 });

const question = "Write one short sentence about the sea.";
console.log(`> ${question}\n`);
const { alternatives = [] } = await model.generate(question, {
  beams: { width: 4, groups: 4 },
  regex: /[A-Z][a-z ,]{1,200}\./,
  banned: ["vast"],
  maxTokens: 256,
});
for (const { score, text } of alternatives) console.log(`${score.toFixed(2)}  ${text}`);
await model.dispose();
