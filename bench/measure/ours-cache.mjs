// One measurement of the prefix cache or of a KV encoding, on real text.
import { readFileSync } from "node:fs";
import { estimate, loadModel } from "mlx-inference";
import { WINDOW } from "../quality/references.mjs";
import { divergence, logitRows, splitRows } from "../quality/scores.mjs";

const { work, source, text, quantize, threads, promptTokens, encoding, prefixCache, askFirst } = JSON.parse(
  process.argv[2],
);
const common = { threads, device: "cpu", draft: false };
const QUALITY_WINDOWS = 2;

async function firstTokens(model, count) {
  const ids = await model.tokenize(readFileSync(text, "utf8").slice(0, 16 * count), { raw: true });
  if (ids.length < count) throw new Error(`The text has only ${ids.length} tokens.`);
  return ids.subarray(0, count);
}

async function prefix() {
  const model = await loadModel(source, { ...common, quantize, prefixCache });
  const system = { role: "system", content: await model.detokenize(await firstTokens(model, promptTokens)) };
  const options = { maxTokens: 24, ignoreEos: true, temperature: 0 };
  const ask = (content) => model.generate([system, { role: "user", content }], options);
  if (askFirst) await ask("Which words does this text use most?");
  const { text, usage, timings } = await ask("Describe the text above in one sentence.");
  await model.dispose();
  return { text, usage, firstTokenMs: timings.firstTokenMs };
}

/** With float weights: quantized products round their inputs, which would drown a small difference in noise. */
async function quality() {
  const optionsFor = (encoding) => ({ ...common, kvCache: { encoding }, prefixCache: false });
  const { kvBytesPerToken } = await estimate(source, optionsFor(encoding));
  if (encoding === "f32") return { kvBytesPerToken, divergence: 0 };
  const [exact, model] = [await loadModel(source, optionsFor("f32")), await loadModel(source, optionsFor(encoding))];
  const ids = await firstTokens(model, QUALITY_WINDOWS * WINDOW);
  let sum = 0;
  for (const window of splitRows(ids, QUALITY_WINDOWS)) {
    const [wanted, got] = [await logitRows(exact, window), await logitRows(model, window)];
    for (const [position, row] of wanted.entries()) sum += divergence(row, got[position]);
  }
  return { kvBytesPerToken, divergence: sum / ids.length };
}

console.log(JSON.stringify(await (work === "prefix" ? prefix() : quality())));
