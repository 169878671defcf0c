import { randomInt } from "node:crypto";
import { abortable } from "../abort.js";
import type { GenerationProgress, GenerationSpec } from "../addon.js";
import { InferenceError } from "../errors.js";
import { runJob } from "../native.js";
import { checkPrompt, type Prompt } from "../text/index.js";
import type { CheckedGenerateOptions } from "./generate-options.js";
import { checkTokens, contextOverflow, type Loaded } from "./loaded.js";
import { type Reply, type ReplyEvent, ReplyWriter } from "./reply.js";
import type { Task } from "./stream.js";

export type Generation = Task<ReplyEvent, Reply>;

function checkBias(bias: [number, number][], vocabSize: number): void {
  const refuse = (message: string) => new InferenceError("INVALID_ARGUMENT", message);
  const stray = bias.find(([token]) => token >= vocabSize);
  if (stray) throw refuse(`logitBias names the token ${stray[0]}, but this model's ids end at ${vocabSize - 1}.`);
  if (bias.length === vocabSize && bias.every(([, amount]) => amount === -Infinity)) {
    throw refuse("logitBias bans every token. Leave at least one.");
  }
}

function specFor(model: Loaded, prompt: Uint32Array, options: CheckedGenerateOptions): GenerationSpec {
  const { contextLength, vocabSize } = model.native;
  if (prompt.length === 0) throw new InferenceError("INVALID_ARGUMENT", "The prompt has no tokens. Pass some text.");
  if (prompt.length >= contextLength) {
    throw contextOverflow(`The prompt has ${prompt.length} tokens and the reply needs one more`, contextLength);
  }
  return {
    presencePenalty: 0,
    frequencyPenalty: 0,
    logitBias: [],
    logprobs: undefined,
    seed: randomInt(2 ** 48 - 1),
    ...model.defaults,
    ...options,
    prompt: checkTokens(prompt, vocabSize, "prompt"),
    maxTokens: Math.min(options.maxTokens ?? Infinity, contextLength - prompt.length),
    stopTokens: options.ignoreEos ? [] : model.codec.stopTokens,
  };
}

export function prepareGeneration(model: Loaded, input: unknown, options: CheckedGenerateOptions): Generation {
  const prompt: Prompt = checkPrompt(input, options);
  checkBias(options.logitBias ?? [], model.native.vocabSize);

  const run = async (emit: (event: ReplyEvent) => void, signal: AbortSignal): Promise<Reply> => {
    const calledAt = performance.now();
    const ids = await model.codec.encode(prompt, { ...options, signal, limit: model.native.contextLength });
    const spec = specFor(model, ids, options);
    const writer = new ReplyWriter(
      model.codec,
      {
        promptTokens: ids.length,
        stopTokens: spec.stopTokens,
        stop: options.stop ?? [],
        continues: !!options.raw || !!options.continue || ArrayBuffer.isView(prompt),
        logprobs: options.logprobs !== undefined,
        calledAt,
      },
      emit,
    );
    const enough = new AbortController();
    const onProgress = (progress: GenerationProgress) => {
      writer.accept(progress);
      if (writer.metStopString) enough.abort();
    };
    await abortable([signal, enough.signal], (either) =>
      runJob((addon, address) => addon.generate(...address, model.native.handle, spec), { signal: either, onProgress }),
    ).catch((error: unknown) => {
      if (!writer.metStopString) throw error;
    });
    return writer.finish();
  };

  return {
    signal: options.signal,
    run: (emit, cancel) => abortable([options.signal, model.lifetime, cancel], (signal) => run(emit, signal)),
  };
}
