// One measurement of a mixture, with its experts resident or streamed, in a process of its own.
import { readFileSync } from "node:fs";
import { estimate, loadModel } from "mlx-inference";

const { source, quantize, threads, experts, text, promptTokens, decodeTokens, rounds } = JSON.parse(process.argv[2]);

const contextLength = promptTokens + decodeTokens + 1;
const options = { quantize, threads, experts, contextLength, device: "cpu" };
const model = await loadModel(source, { ...options, draft: false });
const prompt = (await model.tokenize(readFileSync(text, "utf8").slice(0, 20 * promptTokens), { raw: true })).slice(
  0,
  promptTokens,
);
// Greedy, random weights would repeat one token, and so pick the same experts.
const [question, sampling] = quantize
  ? ["Tell the history of the bicycle, at length.", { temperature: 0 }]
  : [prompt.slice(0, 1), { temperature: 2, seed: 1 }];

const diskBytes = () => Number(readFileSync("/proc/self/io", "utf8").match(/^read_bytes: (\d+)/m)[1]);
const mark = () => ({ ms: performance.now(), disk: diskBytes(), ...model.stats().experts });

async function run() {
  const start = mark();
  const prefilled = await model.generate(prompt.reverse(), { maxTokens: 1 }).then(mark);
  // Only the last token of the question is then left to compute.
  const first = await model.generate(question, { maxTokens: 1 }).then(mark);
  const reply = await model.generate(question, { ...sampling, maxTokens: decodeTokens, ignoreEos: true });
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
const { prefixCacheBytes } = model.stats();
await model.dispose();
const { kvBytesPerToken } = await estimate(source, options);
// The prefix cache still holds the keys and values of every prompt.
const kvBytes = Math.max(prefixCacheBytes, contextLength * kvBytesPerToken);
console.log(JSON.stringify({ ...result, extraBytes: peakBytes - weightBytes - kvBytes, peakBytes }));
