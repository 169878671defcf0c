// Every measure of one model on the GPU, in one process, as run_mlx_lm.py takes them.
import { randomInt } from "node:crypto";
import { loadModel } from "mlx-inference";

const { source, works, runs } = JSON.parse(process.argv[2]);
// A kernel that gave way to its twin would spoil the figures.
process.on("warning", (warning) => {
  throw warning;
});

const started = performance.now();
// Random weights repeat themselves, which drafts would turn into speed.
const options = { device: "gpu", maxConcurrency: 32, prefixCache: false, draft: false };
const model = await loadModel(source, options);
const loaded = performance.now();

async function generate(promptTokens, maxTokens, sampling) {
  const prompt = Uint32Array.from({ length: promptTokens }, () => randomInt(model.info.vocabSize));
  const start = performance.now();
  const { timings } = await model.generate(prompt, { maxTokens, ignoreEos: true, temperature: 0, ...sampling });
  return { first: start + timings.firstTokenMs, last: performance.now() };
}

/** A decode runs from the first token of any reply to the last of all, so what is left of other prompts counts in it. */
async function measure({ requests, promptTokens, decodeTokens, sampling }) {
  const start = performance.now();
  const all = Array.from({ length: requests }, () => generate(promptTokens, decodeTokens + 1, sampling));
  const replies = await Promise.all(all);
  const end = Math.max(...replies.map(({ last }) => last));
  if (!decodeTokens) return (1000 * promptTokens) / (end - start);
  return (1000 * requests * decodeTokens) / (end - Math.min(...replies.map(({ first }) => first)));
}

await generate(64, 2);
const firstReply = (performance.now() - loaded) / 1000;
const samples = [];
for (const work of works) {
  const values = [];
  for (let run = 0; run <= runs; run++) values.push(await measure(work));
  samples.push(values.slice(1));
}
console.log(JSON.stringify({ load: (loaded - started) / 1000, firstReply, samples }));
await model.dispose();
