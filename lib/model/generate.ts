import { abortable } from "../abort.js";
import { checkMessages, type Message, type Prompt } from "../text/index.js";
import { canExecute, executeCalls } from "../tools/execute.js";
import { checkOwner } from "./adapter.js";
import { checkCombination } from "./combinations.js";
import { checkDiffusion } from "./diffusion.js";
import type { CheckedGenerateOptions as Options } from "./generate-options.js";
import { appended } from "./history.js";
import type { Loaded } from "./loaded.js";
import { checkPromptWith } from "./prompt-options.js";
import type { Reply, ReplyEvent } from "./reply.js";
import { runRound } from "./round.js";
import { Rounds } from "./rounds.js";
import type { Task } from "./stream.js";

export type Generation<T> = Task<ReplyEvent<T>, Reply<T>>;

/** What the model is asked once the tools of `step` rounds have answered. */
function followUp(first: Prompt, options: Options, { messages, usage }: Rounds, step: number) {
  const history = typeof first === "string" ? [{ role: "user", content: first } as const] : (first as Message[]);
  const { seed, reasoning } = options;
  const budget = reasoning?.maxTokens;
  return {
    prompt: checkMessages(appended(history, messages, options.continue), "The history with the tools' results"),
    spent: usage.completionTokens,
    options: {
      ...options,
      continue: false,
      toolChoice: "auto",
      ...(seed !== undefined && { seed: seed + step }),
      reasoning: reasoning && { ...reasoning, maxTokens: budget && Math.max(0, budget - usage.reasoningTokens) },
    } satisfies Options,
  };
}

async function converse(
  model: Loaded,
  prompt: Prompt,
  options: Options,
  emit: (event: ReplyEvent) => void,
  signal: AbortSignal,
): Promise<Reply> {
  const { tools = [], maxSteps = 8, maxTokens = Infinity, schema } = options;
  const rounds = new Rounds(emit, model.countsDrafts);
  for (let step = 0; ; step++) {
    const request = step === 0 ? { prompt, options, spent: 0 } : followUp(prompt, options, rounds, step);
    const round = await model.calls.track(
      abortable([signal], (own) => runRound(model, request, rounds.listener(), own)),
    );
    rounds.add(round);
    const { calls, ending, text } = round.writer;
    const goesOn = ending && calls.length > 0 && step < maxSteps && rounds.usage.completionTokens < maxTokens;
    if (!goesOn || !canExecute(calls, tools)) {
      const reply = rounds.reply(options.logprobs !== undefined);
      const answered = reply.finishReason === "stop" && ending !== "string";
      return schema && answered ? { ...reply, object: await schema.validate(JSON.parse(text)) } : reply;
    }
    const results = await executeCalls(calls, tools, signal, (result) => emit({ type: "tool-result", ...result }));
    rounds.messages.push(...results);
  }
}

/** `T` is the caller's word for what the schema gives. */
export function prepareGeneration<T>(model: Loaded, input: unknown, options: Options): Generation<T> {
  const prompt = checkPromptWith(input, options);
  checkDiffusion(model, options);
  checkCombination(prompt, options, model.native.vocabSize);
  checkOwner(options.adapter, model);
  const generation: Generation<unknown> = {
    signal: options.signal,
    run: (emit, cancel) =>
      abortable([options.signal, model.lifetime, options.adapter?.lifetime, cancel], (signal) =>
        converse(model, prompt, options, emit, signal),
      ),
  };
  return generation as Generation<T>;
}
