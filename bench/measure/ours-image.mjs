// A question about an image and a follow-up, by mlx-inference. The first also loads sharp and the encoder.
import { pathToFileURL } from "node:url";
import { loadModel } from "mlx-inference";

const { source, quantize, threads, image, question, followUp, maxTokens } = JSON.parse(process.argv[2]);

const model = await loadModel(source, { quantize, threads, device: "cpu" });
const chat = model.chat({ maxTokens, temperature: 0 });

async function secondsToText(content) {
  const start = performance.now();
  let seconds;
  for await (const { type } of chat.stream(content))
    if (type === "text") seconds ??= (performance.now() - start) / 1000;
  return seconds;
}

const value = await secondsToText([
  { type: "image", image: pathToFileURL(image) },
  { type: "text", text: question },
]);
console.log(JSON.stringify({ value, followUp: await secondsToText(followUp), tiles: model.stats().encodedMedia }));
await model.dispose();
