import { boolean, type Check, integer, listOf } from "../../checks.js";
import type { Logprob, Reply, ReplyEvent } from "../../index.js";
import { blame, refusal } from "../errors.js";
import type { Exchange } from "../exchange.js";
import { fields, oneOrMany, only } from "../fields.js";
import { type ChoiceWriter, finite, generate, generationRules, MAX_CHOICES, samplingOptions } from "./generation.js";

const DEFAULT_MAX_TOKENS = 16;
const tokenIds = listOf(integer(0, 2 ** 32 - 1), 2 ** 24);

const prompt: Check<string | Uint32Array> = (value, name) => {
  if (typeof value === "string") return value;
  if (Array.isArray(value)) return Uint32Array.from(tokenIds(value, name));
  throw refusal(name, `${name} must be a string or an array of token ids.`);
};

const prompts: Check<(string | Uint32Array)[]> = (value, name) => {
  const flat = Array.isArray(value) && (value.length === 0 || typeof value[0] === "number");
  return flat ? [prompt(value, name)] : oneOrMany(prompt, MAX_CHOICES)(value, name);
};

const request = fields(
  {
    ...generationRules,
    prompt: prompts,
    logprobs: integer(0, 20),
    echo: boolean,
    best_of: integer(1, MAX_CHOICES),
    suffix: only(""),
  },
  "prompt",
);

/** Tokens may share a text, as parts of characters do. The likeliest stands for them. */
function alternativesOf(chosen: Logprob): Record<string, number> {
  const byText = new Map<string, number>();
  for (const one of [...(chosen.top ?? []), chosen]) if (!byText.has(one.text)) byText.set(one.text, finite(one));
  return Object.fromEntries(byText);
}

/** `offset` is where the first token begins, in characters from the start of the prompt. */
function logprobsOf(list: Logprob[], offset: number) {
  let end = offset;
  return {
    tokens: list.map(({ text }) => text),
    token_logprobs: list.map(finite),
    top_logprobs: list.map(alternativesOf),
    text_offset: list.map(({ text }) => {
      end += text.length;
      return end - text.length;
    }),
  };
}

class TextWriter implements ChoiceWriter {
  #offset: number;
  #unsent: string;

  constructor(
    private readonly prompt: string,
    private readonly echo: boolean,
  ) {
    this.#offset = prompt.length;
    this.#unsent = echo ? prompt : "";
  }

  chunks(event: ReplyEvent): object[] {
    if (event.type !== "text" && event.type !== "finish") return [];
    const lead = this.#unsent;
    this.#unsent = "";
    if (event.type === "finish") return [{ text: lead, logprobs: null, finish_reason: event.reply.finishReason }];
    const logprobs = event.logprobs ? logprobsOf(event.logprobs, this.#offset) : null;
    this.#offset += logprobs?.tokens.join("").length ?? 0;
    return [{ text: lead + event.text, logprobs, finish_reason: null }];
  }

  whole({ text, logprobs, finishReason }: Reply): object {
    return {
      text: (this.echo ? this.prompt : "") + text,
      logprobs: logprobs ? logprobsOf(logprobs, this.prompt.length) : null,
      finish_reason: finishReason,
    };
  }
}

export async function completion(exchange: Exchange): Promise<Response> {
  const body = request(await exchange.json(), "");
  const { n = 1, echo = false, best_of = 1, logprobs } = body;
  if (best_of !== 1 && best_of !== n) throw refusal("best_of", "best_of is not supported. Leave it out, and use n.");
  if (echo && logprobs !== undefined) {
    throw refusal("echo", "echo with logprobs asks for the prompt's, which are not supported. Leave one out.");
  }
  if (n * body.prompt.length > MAX_CHOICES) {
    throw refusal("n", `n times the number of prompts must be at most ${MAX_CHOICES}. Send several requests.`);
  }
  const served = exchange.take("language", body.model);
  const fail = blame({ CONTEXT_OVERFLOW: "prompt", INVALID_ARGUMENT: "prompt" });
  const { contextLength } = served.model.info;
  const spell = (one: string | Uint32Array) =>
    typeof one === "string" ? one : one.length < contextLength ? served.model.detokenize(one) : "";
  const texts = echo || logprobs !== undefined ? await Promise.all(body.prompt.map(spell)).catch(fail) : [];
  return generate(exchange, {
    body,
    served,
    prompts: body.prompt,
    options: {
      ...samplingOptions(body, served.model),
      raw: true,
      maxTokens: body.max_tokens ?? DEFAULT_MAX_TOKENS,
      logprobs,
    },
    labels: { id: "cmpl", whole: "text_completion", chunk: "text_completion" },
    writer: (index) => new TextWriter(texts[index] ?? "", echo),
    fail,
  });
}
