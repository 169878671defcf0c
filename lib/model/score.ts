import { abortable } from "../abort.js";
import type { MediaItem } from "../addon/media.js";
import { abortSignal, checkOptions, invalid, listOf, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import { MediaPrompt } from "../media/prompt.js";
import { refuseWithDiffusion } from "./diffusion.js";
import { checkPromptTokens, checkTokens, contextOverflow, type Loaded } from "./loaded.js";
import { checkPromptWith, encodeOptions, tokenizeRules } from "./prompt-options.js";

export interface Likelihood {
  /** The natural logarithm, summed over the tokens. */
  logprob: number;
  tokens: number;
}

const MAX_CONTINUATIONS = 10_000;
const MAX_CHARACTERS = 2 ** 24;

function checkLength(characters: number, name: string): void {
  if (characters > MAX_CHARACTERS) throw invalid(`The length of ${name}`, `at most ${MAX_CHARACTERS}`, characters);
}

function run<T>(model: Loaded, signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  refuseWithDiffusion(model, "A likelihood");
  return model.calls.track(abortable([signal, model.lifetime], work));
}

async function logprobsOf(
  model: Loaded,
  ids: Uint32Array,
  endings: Uint32Array[],
  signal: AbortSignal,
  media?: MediaItem[],
) {
  const { handle, vocabSize } = model.native;
  const spec = {
    prompt: checkPromptTokens(ids, vocabSize),
    media,
    continuations: endings.map((tokens) => checkTokens(tokens, vocabSize, "The text's tokens")),
    turnEnds: model.codec.stopTokens,
  };
  if (endings.length === 0) return [];
  return [
    ...(await model.engine.runJob<Float64Array>((addon, address) => addon.score(...address, handle, spec), { signal })),
  ];
}

export async function score(model: Loaded, input: unknown, list: unknown, given: unknown): Promise<Likelihood[]> {
  const options = checkOptions(given, { ...tokenizeRules, signal: abortSignal }, "score");
  const checked = checkPromptWith(input, options);
  const { contextLength: limit, vocabSize } = model.native;
  if (ArrayBuffer.isView(checked)) checkPromptTokens(checked, vocabSize);
  const texts = listOf(string, MAX_CONTINUATIONS)(list, "continuations");
  checkLength(
    texts.reduce((sum, text) => sum + text.length, 0),
    "all the continuations",
  );
  return run(model, options.signal, async (signal) => {
    const settings = { ...encodeOptions(options), signal, limit };
    const { text, place } = await new MediaPrompt(model.media, checked, limit, signal).read();
    const { prompt, continuations } = await model.codec.encodeContinuations(text, texts, settings);
    for (const [i, { length }] of continuations.entries()) {
      const total = prompt.length + length;
      if (total > limit) throw contextOverflow(`The prompt and continuations[${i}] have ${total} tokens`, limit);
    }
    const nonEmpty = continuations.filter(({ length }) => length > 0);
    const logprobs = (await logprobsOf(model, prompt, nonEmpty, signal, place(prompt))).values();
    return continuations.map(({ length }) => ({
      logprob: length && (logprobs.next().value as number),
      tokens: length,
    }));
  });
}

export async function perplexity(model: Loaded, input: unknown, given: unknown): Promise<number> {
  const options = checkOptions(given, { signal: abortSignal }, "perplexity");
  const text = string(input, "text");
  checkLength(text.length, "text");
  return run(model, options.signal, async (signal) => {
    const ids = await model.codec.encodeText(text, { signal });
    if (ids.length < 2) {
      const fault = "Nothing predicts a text's first token, so perplexity needs at least two.";
      throw new InferenceError("INVALID_ARGUMENT", `${fault} Pass a longer text.`);
    }
    const window = model.native.contextLength;
    let sum = 0;
    for (let start = 0, scored = 1; scored < ids.length; start += Math.floor(window / 2)) {
      const fresh = ids.subarray(scored, start + window);
      const [logprob] = await logprobsOf(model, ids.subarray(start, scored), [fresh], signal);
      sum += logprob as number;
      scored += fresh.length;
    }
    return Math.exp(-sum / (ids.length - 1));
  });
}
