import { type Embedder, InferenceError, type Model } from "../../index.js";
import { measure, type Plan } from "./timing.js";

export interface Sizes {
  promptTokens?: number | undefined;
  maxTokens?: number | undefined;
  batch?: number | undefined;
}

export const DEFAULT_REPLIES = 8;
const SAMPLING_MS = 100;
const WORDS = "the river runs past an old mill and many small farms on its way to the sea".split(" ");

function within(flag: string, given: number | undefined, usual: number, limit: number): number {
  if (given === undefined || given <= limit) return given ?? Math.min(usual, limit);
  throw new InferenceError("INVALID_ARGUMENT", `${flag} is ${given}, but this model has room for ${limit}. Lower it.`);
}

/** Replies follow a prompt of one token, so that every step that is timed is one of decoding. */
export async function benchModel(model: Model, sizes: Sizes, plan: Plan, signal: AbortSignal) {
  const { contextLength, vocabSize } = model.info;
  const promptTokens = within("--prompt-tokens", sizes.promptTokens, 512, contextLength - 1);
  const maxTokens = within("--max-tokens", sizes.maxTokens, 64, contextLength - 1);
  const { batch = DEFAULT_REPLIES } = sizes;

  const generate = async (length: number, maxTokens: number, first = 0) => {
    // A mixture routes by token, so no two rows or replies may be alike.
    const prompt = Uint32Array.from({ length }, (_, i) => ((first + i + 1) * 7919) % vocabSize);
    return (await model.generate(prompt, { maxTokens, ignoreEos: true, temperature: 0, signal })).usage;
  };
  const decode = async (replies: number) => {
    const usages = await Promise.all(Array.from({ length: replies }, (_, reply) => generate(1, maxTokens, reply)));
    return usages.reduce((sum, usage) => sum + usage.completionTokens, 0);
  };
  const prefill = async () => {
    const usage = await generate(promptTokens, 1);
    return usage.promptTokens - usage.cachedTokens;
  };

  let peakModelBytes = model.stats().memoryBytes;
  const watch = setInterval(() => {
    peakModelBytes = Math.max(peakModelBytes, model.stats().memoryBytes);
  }, SAMPLING_MS);
  try {
    const tokensPerSecond = await measure({ prefill, decode: () => decode(1), batch: () => decode(batch) }, plan);
    return { promptTokens, maxTokens, batch, tokensPerSecond, peakModelBytes };
  } finally {
    clearInterval(watch);
  }
}

/** The longest run of words that has at most this many tokens, or else one word. */
async function textOf(embedder: Embedder, tokens: number, signal: AbortSignal): Promise<string> {
  const words = (count: number) => Array.from({ length: count }, (_, i) => WORDS[i % WORDS.length]).join(" ");
  let [low, high] = [1, tokens];
  while (low < high) {
    const count = Math.ceil((low + high) / 2);
    if ((await embedder.countTokens(words(count), { signal })) <= tokens) low = count;
    else high = count - 1;
  }
  return words(low);
}

export async function benchEmbedder(embedder: Embedder, sizes: Sizes, plan: Plan, signal: AbortSignal) {
  const text = await textOf(embedder, within("--prompt-tokens", sizes.promptTokens, 64, embedder.maxTokens), signal);
  const { batch = 64 } = sizes;
  const texts = Array<string>(batch).fill(text);
  const single = async () => {
    for (const one of texts) await embedder.embed(one, { signal });
    return texts.length;
  };
  const together = async () => (await embedder.embed(texts, { signal })).length;
  const textsPerSecond = await measure({ single, batch: together }, plan);
  return { promptTokens: await embedder.countTokens(text, { signal }), batch, textsPerSecond };
}
