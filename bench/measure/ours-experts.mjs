// One measurement of a mixture, with its experts resident or streamed, in a process of its own.
import { readFileSync } from "node:fs";
import { estimate, loadModel } from "mlx-inference";

const { source, quantize, threads, experts, text, promptTokens, decodeTokens, rounds } = JSON.parse(process.argv[2]);

const contextLength = promptTokens + decodeTokens + 1;
const options = { quantize, threads, experts, contextLength, device: "cpu", prefixCache: false };
const model = await loadModel(source, options);
const prompt = (await model.tokenize(readFileSync(text, "utf8").slice(0, 20 * promptTokens), { raw: true })).slice(
  0,
  promptTokens,
);
// Random weights would repeat one token, and so pick the same experts. A high temperature prevents that.
const sampling = quantize ? { temperature: 0 } : { temperature: 2, seed: 1 };

const diskBytes = () => Number(readFileSync("/proc/self/io", "utf8").match(/^read_bytes: (\d+)/m)[1]);
const mark = () => ({ ms: performance.now(), disk: diskBytes(), ...model.stats().experts });

async function run() {
  const session = model.session();
  const start = mark();
  (await session.forward(prompt)).dispose();
  const prefilled = mark();
  await session.dispose();

  const first = await model.generate(prompt.slice(0, 8), { maxTokens: 1 }).then(mark);
  const reply = await model.generate(prompt.slice(0, 1), { ...sampling, maxTokens: decodeTokens, ignoreEos: true });
  const last = mark();
  const gain = (key) => (last[key] ?? 0) - (first[key] ?? 0);
  return {
    value: (1000 * decodeTokens) / gain("ms"),
    prefill: (1000 * promptTokens) / (prefilled.ms - start.ms),
    hitRate: gain("hits") / (gain("hits") + gain("misses")),
    bytesPerToken: gain("bytesRead") / decodeTokens,
    diskBytesPerToken: gain("disk") / decodeTokens,
    tokens: [...reply.tokens].join(),
  };
}

for (let round = 1; round < rounds; round++) await run();
const result = await run();
const peakBytes = 1024 * process.resourceUsage().maxRSS;
const { weightBytes } = model.info;
await model.dispose();
const { kvBytesPerToken } = await estimate(source, options);
console.log(
  JSON.stringify({ ...result, extraBytes: peakBytes - weightBytes - contextLength * kvBytesPerToken, peakBytes }),
);
