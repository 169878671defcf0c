import { PLAIN, type ReplyShape, replyFormat } from "../dialects/index.js";
import { mustCall } from "../dialects/shape.js";
import { answerFormat } from "../grammar/index.js";
import { MediaPrompt } from "../media/prompt.js";
import type { Message, Prompt } from "../text/index.js";
import { offered } from "../tools/options.js";
import { search } from "./beams.js";
import { Checkpoint } from "./checkpoint.js";
import { identityOf } from "./checkpoint-format.js";
import { draw, resume } from "./draw.js";
import type { CheckedGenerateOptions as Options } from "./generate-options.js";
import { specFor } from "./generation-spec.js";
import type { Loaded } from "./loaded.js";
import { Meter } from "./meter.js";
import { dropOldest, promptBudget } from "./overflow.js";
import { encodeOptions, skipsTemplate } from "./prompt-options.js";
import type { Reply, ReplyEvent } from "./reply.js";
import { Writer, type WriterPlan } from "./writer.js";

/** One assistant message, and what it cost. */
export interface Round extends Pick<Reply, "alternatives" | "droppedMessages"> {
  writer: Writer;
  meter: Meter;
  constrained: boolean;
}

async function encodePrompt(model: Loaded, prompt: Prompt, options: Options, signal: AbortSignal) {
  const { contextLength } = model.native;
  const whole = new MediaPrompt(model.media, prompt, contextLength, signal);
  const encode = async (kept?: readonly Message[]) => {
    const { text, place } = await whole.read(kept);
    const ids = await model.codec.encode(text, { ...encodeOptions(options), signal, limit: contextLength });
    return { ids, media: place(ids) };
  };
  if (options.overflow !== "drop-oldest") return encode();
  if (!Array.isArray(prompt)) return { ...(await encode()), droppedMessages: 0 };
  return dropOldest(prompt, promptBudget(contextLength, options.maxTokens), encode);
}

/** `spent` counts the tokens of earlier rounds. */
export async function runRound(
  model: Loaded,
  { prompt, options, spent }: { prompt: Prompt; options: Options; spent: number },
  emit: (event: ReplyEvent) => void,
  signal: AbortSignal,
): Promise<Round> {
  const { codec } = model;
  const { ids, media, ...dropped } = await encodePrompt(model, prompt, options, signal);
  const spec = { ...specFor(model, ids, { ...options, maxTokens: (options.maxTokens ?? Infinity) - spent }), media };
  const plain = skipsTemplate(prompt, options);
  const shape: ReplyShape = {
    opening: plain ? "answer" : codec.opening(ids, prompt, encodeOptions(options)),
    tools: offered(options.tools),
    toolChoice: options.toolChoice ?? "auto",
    parallel: options.parallelToolCalls ?? true,
    answer: await answerFormat(options, signal),
    reasoningBudget: options.reasoning?.maxTokens,
  };
  const plan: WriterPlan = {
    codec,
    dialect: plain ? PLAIN : codec.dialect,
    shape,
    stopTokens: spec.stopTokens,
    stop: options.stop ?? [],
    exact: plain || !!options.continue || !!shape.answer || mustCall(shape),
    logprobs: options.logprobs !== undefined,
  };
  const format = await replyFormat(plan.dialect, shape, signal);
  const banned = options.banned?.filter((ban) => typeof ban === "string") ?? [];

  const writer = new Writer(plan, emit);
  const meter = new Meter(ids.length, emit, !!model.diffusion);
  const searched = await model.grammars.use({ format, banned }, signal, async (rules) => {
    const job = { model, spec: { ...spec, ...rules }, writer, meter, signal };
    if (options.beams) return { alternatives: await search(job, options.beams, plan) };
    if (options.checkpoint === undefined) return draw(job);
    const call = { path: options.checkpoint, identity: identityOf(model.native, spec, options), seed: spec.seed };
    return Checkpoint.use(call, signal, (log) => resume(job, log));
  });
  writer.end();
  return { writer, meter, constrained: !!format, ...searched, ...dropped };
}
