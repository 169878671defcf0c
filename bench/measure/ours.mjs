// One measurement of mlx-inference, in a process of its own so that its peak memory and its load time are its own.
import { randomInt } from "node:crypto";

const { work, source, quantize, threads, promptTokens, decodeTokens, requests, encoding } = JSON.parse(process.argv[2]);

const started = performance.now();
const { loadModel } = await import("mlx-inference");
const model = await loadModel(source, {
  quantize,
  threads,
  device: "cpu",
  kvCache: { encoding },
  maxConcurrency: requests,
  prefixCache: false,
  draft: false,
});

async function generate(promptLength, maxTokens) {
  const prompt = Uint32Array.from({ length: promptLength }, () => randomInt(model.info.vocabSize));
  const start = performance.now();
  const reply = await model.generate(prompt, { maxTokens, ignoreEos: true, temperature: 0 });
  const milliseconds = performance.now() - start;
  if (reply.tokens.length !== maxTokens) throw new Error(`Asked for ${maxTokens} tokens, got ${reply.tokens.length}.`);
  return { milliseconds, firstTokenMs: reply.timings.firstTokenMs };
}

const measure = {
  async load() {
    await generate(1, 1);
    return (performance.now() - started) / 1000;
  },
  async prefill() {
    await generate(64, 1);
    const { milliseconds } = await generate(promptTokens, 1);
    return (1000 * promptTokens) / milliseconds;
  },
  async decode() {
    await generate(1, 8);
    // The first token comes from the prompt's pass.
    const { milliseconds, firstTokenMs } = await generate(promptTokens, decodeTokens + 1);
    return (1000 * decodeTokens) / (milliseconds - firstTokenMs);
  },
  /** A first reply, so that it also pays for what is prepared once for a vocabulary. */
  async sample() {
    const schema = { type: "array", items: { type: "string" }, minItems: 1000 };
    const options = { schema, raw: true, maxTokens: decodeTokens, temperature: 1, topP: 0.95, logprobs: 5, seed: 1 };
    const { tokens } = await model.generate("List some words.", options);
    return (1000 * tokens.length) / (performance.now() - started);
  },
  /** From the first token of any reply to the last of all, so what is left of the other prompts counts against us. */
  async batch() {
    await generate(1, 8);
    const runs = await Promise.all(Array.from({ length: requests }, () => generate(promptTokens, decodeTokens + 1)));
    const span = Math.max(...runs.map((run) => run.milliseconds)) - Math.min(...runs.map((run) => run.firstTokenMs));
    return (1000 * requests * decodeTokens) / span;
  },
};

const value = await measure[work]();
const peakBytes = 1024 * process.resourceUsage().maxRSS;
console.log(JSON.stringify({ value, weightBytes: model.info.weightBytes, peakBytes }));
await model.dispose();
