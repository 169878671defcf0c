import { pathToFileURL } from "node:url";
import { loadModel } from "mlx-inference";

const [path, source = "HuggingFaceTB/SmolVLM-256M-Instruct"] = process.argv.slice(2);
if (!path) {
  console.error("Usage: node examples/image.mjs <image file> [model]");
  process.exit(2);
}

const model = await loadModel(source, { quantize: 8 });
const chat = model.chat({ maxTokens: 40 });
/** @type {import("mlx-inference").Part[]} */
const opening = [
  { type: "image", image: pathToFileURL(path), maxTokens: 256 },
  { type: "text", text: "What is this?" },
];
for (const content of [opening, "Which colours does it have?"]) {
  const { text, timings } = await chat.send(content);
  console.log(`${text}\n(first token after ${timings.firstTokenMs.toFixed(0)} ms)`);
}
await model.dispose();
