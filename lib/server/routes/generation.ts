// What chat completions and plain completions share.

import { randomUUID } from "node:crypto";
import {
  boolean,
  type Check,
  type Checked,
  integer,
  invalid,
  number,
  record,
  satisfying,
  string,
} from "../../checks.js";
import type { GenerateOptions, Logprob, Model, Prompt, Reply, ReplyEvent } from "../../index.js";
import { refusal } from "../errors.js";
import type { Exchange } from "../exchange.js";
import { fields, idle, oneOrMany } from "../fields.js";

export const MAX_CHOICES = 128;
export const tokenCount = integer(1, Number.MAX_SAFE_INTEGER);

const stopString = satisfying<string>(
  "a string of at most 4096 characters",
  (value) => typeof value === "string" && value.length <= 4096,
);

const logitBias: Check<Record<number, number>> = (value, name) => {
  for (const [token, bias] of Object.entries(record(value, name))) {
    if (!/^(0|[1-9]\d{0,8})$/.test(token)) throw invalid(`Each key of ${name}`, "a token id", token);
    number(-100, 100)(bias, `${name}[${token}]`);
  }
  return value as Record<number, number>;
};

export const generationRules = {
  model: string,
  stream: boolean,
  stream_options: fields({ include_usage: boolean, include_obfuscation: idle }),
  n: integer(1, MAX_CHOICES),
  max_tokens: tokenCount,
  stop: oneOrMany(stopString, 256),
  seed: satisfying<number>("an integer", Number.isInteger),
  temperature: number(0, 2),
  top_p: number(0, 1),
  presence_penalty: number(-2, 2),
  frequency_penalty: number(-2, 2),
  logit_bias: logitBias,
  user: idle,
  // Not OpenAI's, but common among local servers, where a top_k of -1 is no limit.
  top_k: integer(-1, 2 ** 31 - 1),
  min_p: number(0, 1),
  repetition_penalty: number(0.01, 100),
  ignore_eos: boolean,
};

type Body = Checked<typeof generationRules>;

export function samplingOptions(body: Body, { info }: Model): GenerateOptions {
  const stray = Object.keys(body.logit_bias ?? {}).find((token) => Number(token) >= info.vocabSize);
  if (stray) {
    throw refusal(
      "logit_bias",
      `logit_bias names the token ${stray}, but this model's ids end at ${info.vocabSize - 1}.`,
    );
  }
  return {
    stop: body.stop?.filter(Boolean),
    temperature: body.temperature,
    topP: body.top_p,
    topK: body.top_k && Math.max(0, body.top_k),
    minP: body.min_p,
    presencePenalty: body.presence_penalty,
    frequencyPenalty: body.frequency_penalty,
    repetitionPenalty: body.repetition_penalty,
    logitBias: body.logit_bias,
    ignoreEos: body.ignore_eos,
  };
}

/** JSON has no -Infinity. This is what OpenAI writes. */
export const finite = ({ logprob }: Logprob) => Math.max(logprob, -9999);

/** How a route writes one choice. */
export interface ChoiceWriter {
  /** The chunks for this event. It sees every event, whether or not they are streamed. */
  chunks(event: ReplyEvent): object[];
  whole(reply: Reply): object;
}

export interface Generation {
  body: Body;
  served: { name: string; model: Model };
  prompts: Prompt[];
  options: GenerateOptions;
  labels: { id: string; whole: string; chunk: string };
  writer(prompt: number): ChoiceWriter;
  fail(error: unknown): never;
}

/** A prompt counts once, however many choices it has. */
function usageOf(groups: Reply[][]) {
  const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
  const ofPrompts = (key: keyof Reply["usage"]) =>
    sum(groups.map((replies) => Math.min(...replies.map(({ usage }) => usage[key] ?? 0))));
  const ofChoices = (key: keyof Reply["usage"]) => sum(groups.flat().map(({ usage }) => usage[key] ?? 0));
  return {
    prompt_tokens: ofPrompts("promptTokens"),
    completion_tokens: ofChoices("completionTokens"),
    total_tokens: ofPrompts("promptTokens") + ofChoices("completionTokens"),
    prompt_tokens_details: { cached_tokens: ofPrompts("cachedTokens") },
    completion_tokens_details: { reasoning_tokens: ofChoices("reasoningTokens") },
  };
}

async function runChoices(job: Generation, signal: AbortSignal, deliver?: (chunks: object[]) => Promise<void>) {
  const { n = 1, seed: first } = job.body;
  const choices: object[] = [];
  const run = async (prompt: Prompt, group: number, turn: number) => {
    const index = group * n + turn;
    const writer = job.writer(group);
    // Clients send seeds of 64 bits.
    const seed = first === undefined ? undefined : Number(BigInt.asIntN(53, BigInt(first) + BigInt(turn)));
    let reply: Reply | undefined;
    for await (const event of job.served.model.stream(prompt, { ...job.options, seed, signal })) {
      const chunks = writer.chunks(event);
      await deliver?.(chunks.map((chunk) => ({ index, ...chunk })));
      if (event.type === "finish") reply = event.reply;
    }
    choices[index] = { index, ...writer.whole(reply as Reply) };
    return reply as Reply;
  };
  const groups = job.prompts.map((prompt, group) =>
    Promise.all(Array.from({ length: n }, (_, turn) => run(prompt, group, turn))),
  );
  return { usage: usageOf(await Promise.all(groups).catch(job.fail)), choices };
}

/** Runs `n` choices for each prompt, all at once. */
export async function generate(exchange: Exchange, job: Generation): Promise<Response> {
  const { body, labels } = job;
  const head = { id: `${labels.id}-${randomUUID()}`, created: Math.floor(Date.now() / 1000), model: job.served.name };
  if (!body.stream) {
    const { choices, usage } = await runChoices(job, exchange.signal);
    return Response.json({ ...head, object: labels.whole, choices, usage });
  }
  const counted = body.stream_options?.include_usage;
  const frame = { ...head, object: labels.chunk, ...(counted && { usage: null }) };
  return exchange.events(async (send) => {
    const { usage } = await runChoices(job, exchange.signal, async (chunks) => {
      await send();
      for (const chunk of chunks) await send({ ...frame, choices: [chunk] });
    });
    if (counted) await send({ ...frame, choices: [], usage });
    await send("[DONE]");
  });
}
