import { randomInt } from "node:crypto";
import { abortable } from "../abort.js";
import type { GenerationProgress, GenerationSpec } from "../addon.js";
import { InferenceError } from "../errors.js";
import { runJob } from "../native.js";
import { checkPrompt, type Prompt } from "../text/index.js";
import { Checkpoint } from "./checkpoint.js";
import { identityOf } from "./checkpoint-format.js";
import type { CheckedGenerateOptions } from "./generate-options.js";
import { checkTokens, contextOverflow, type Loaded } from "./loaded.js";
import { dropOldest, promptBudget } from "./overflow.js";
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
    turnEnds: model.codec.stopTokens,
    resumed: 0,
  };
}

async function encodePrompt(model: Loaded, prompt: Prompt, options: CheckedGenerateOptions, signal: AbortSignal) {
  const { contextLength } = model.native;
  const encode = (input: Prompt) => model.codec.encode(input, { ...options, signal, limit: contextLength });
  if (options.overflow !== "drop-oldest") return { ids: await encode(prompt) };
  if (!Array.isArray(prompt)) return { ids: await encode(prompt), droppedMessages: 0 };
  return dropOldest(prompt, promptBudget(contextLength, options.maxTokens), encode);
}

async function draw(model: Loaded, spec: GenerationSpec, writer: ReplyWriter, signal: AbortSignal, log?: Checkpoint) {
  const enough = new AbortController();
  const onProgress = (progress: GenerationProgress) => {
    const { token, scores } = progress;
    if (token !== undefined) log?.add({ token, scores });
    writer.accept(progress);
    if (writer.metStopString) enough.abort();
  };
  await abortable([signal, enough.signal, log?.failure], (any) =>
    runJob((addon, address) => addon.generate(...address, model.native.handle, spec), { signal: any, onProgress }),
  ).catch((error: unknown) => {
    if (!writer.metStopString) throw error;
  });
}

/** Replays what the checkpoint holds, then draws the rest. */
async function resume(model: Loaded, spec: GenerationSpec, writer: ReplyWriter, signal: AbortSignal, log: Checkpoint) {
  const saved = log.draws.slice(0, spec.maxTokens);
  const prompt = checkTokens(
    [...spec.prompt, ...saved.map(({ token }) => token)],
    model.native.vocabSize,
    "checkpoint",
  );
  for (const { token, scores } of saved) if (!writer.ended) writer.replay(token, scores);
  const maxTokens = spec.maxTokens - saved.length;
  if (writer.ended || maxTokens === 0) return;
  await draw(model, { ...spec, prompt, maxTokens, resumed: saved.length, seed: log.seed }, writer, signal, log);
}

export function prepareGeneration(model: Loaded, input: unknown, options: CheckedGenerateOptions): Generation {
  const prompt: Prompt = checkPrompt(input, options);
  checkBias(options.logitBias ?? [], model.native.vocabSize);
  if (options.overflow === "drop-oldest" && (options.raw || ArrayBuffer.isView(prompt))) {
    const fault = 'Raw text and token ids have no turns for overflow: "drop-oldest" to drop.';
    throw new InferenceError("INVALID_ARGUMENT", `${fault} Pass messages, or leave it out.`);
  }

  const run = async (emit: (event: ReplyEvent) => void, signal: AbortSignal): Promise<Reply> => {
    const calledAt = performance.now();
    const { ids, ...dropped } = await encodePrompt(model, prompt, options, signal);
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
    if (options.checkpoint === undefined) {
      await draw(model, spec, writer, signal);
    } else {
      const call = { path: options.checkpoint, identity: identityOf(model.native, spec, options), seed: spec.seed };
      await Checkpoint.use(call, signal, (log) => resume(model, spec, writer, signal, log));
    }
    return { ...writer.finish(), ...dropped };
  };

  return {
    signal: options.signal,
    run: (emit, cancel) =>
      model.calls.track(abortable([options.signal, model.lifetime, cancel], (signal) => run(emit, signal))),
  };
}
