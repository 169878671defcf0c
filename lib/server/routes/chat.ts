import { boolean, integer, record } from "../../checks.js";
import type { Logprob, Message, Reply, ReplyEvent, ToolCall } from "../../index.js";
import { blame, refusal } from "../errors.js";
import type { Exchange } from "../exchange.js";
import { fields, idle, only } from "../fields.js";
import { checkToolChoice, reasoningEffort, reasoningFor, responseFormat, toolChoice, tools } from "./chat-options.js";
import { type ChoiceWriter, finite, generate, generationRules, samplingOptions, tokenCount } from "./generation.js";
import { messages } from "./messages.js";

const request = fields(
  {
    ...generationRules,
    messages,
    max_completion_tokens: tokenCount,
    tools,
    tool_choice: toolChoice,
    parallel_tool_calls: boolean,
    response_format: responseFormat,
    reasoning_effort: reasoningEffort,
    logprobs: boolean,
    top_logprobs: integer(0, 20),
    chat_template_kwargs: record,
    store: only(false),
    modalities: only(["text"]),
    verbosity: only("medium"),
    functions: only([]),
    function_call: only("none", "auto"),
    metadata: idle,
    prediction: idle,
    service_tier: idle,
    safety_identifier: idle,
    prompt_cache_key: idle,
    prompt_cache_options: idle,
    prompt_cache_retention: idle,
  },
  "messages",
);

const tokenOf = (one: Logprob) => ({ token: one.text, logprob: finite(one), bytes: one.bytes });
const finishOf = ({ finishReason }: Reply) => finishReason.replace("-", "_");

function callOf({ id, name, arguments: args }: ToolCall) {
  return { id, type: "function", function: { name, arguments: JSON.stringify(args) } };
}

function logprobsOf(list: Logprob[]) {
  return {
    content: list.map((one) => ({ ...tokenOf(one), top_logprobs: one.top?.map(tokenOf) ?? [] })),
    refusal: null,
  };
}

class ChatWriter implements ChoiceWriter {
  /** Those of the content alone. */
  readonly #logprobs: Logprob[] = [];
  #calls = 0;
  #begun = false;

  chunks(event: ReplyEvent): object[] {
    const parts = [this.#begun ? undefined : { delta: { role: "assistant", content: "" } }, this.#part(event)];
    this.#begun = true;
    return parts.flatMap((part) => (part ? { logprobs: null, finish_reason: null, ...part } : []));
  }

  whole(reply: Reply): object {
    const { text, reasoning, toolCalls } = reply;
    const message = {
      role: "assistant",
      content: text || (toolCalls.length > 0 ? null : ""),
      refusal: null,
      ...(reasoning && { reasoning_content: reasoning }),
      ...(toolCalls.length > 0 && { tool_calls: toolCalls.map(callOf) }),
    };
    return { message, logprobs: reply.logprobs ? logprobsOf(this.#logprobs) : null, finish_reason: finishOf(reply) };
  }

  #part(event: ReplyEvent): object | undefined {
    switch (event.type) {
      case "text":
        for (const one of event.logprobs ?? []) this.#logprobs.push(one);
        return { delta: { content: event.text }, ...(event.logprobs && { logprobs: logprobsOf(event.logprobs) }) };
      case "reasoning":
        return { delta: { reasoning_content: event.text } };
      // Only whole: a stream cannot take back the pieces of a call that is then cut short.
      case "tool-call":
        return { delta: { tool_calls: [{ index: this.#calls++, ...callOf(event.call) }] } };
      case "finish":
        return { delta: {}, finish_reason: finishOf(event.reply) };
      default:
        return undefined;
    }
  }
}

/** Not as a message of its own, since some templates take no system message, or only one. */
function withNote(history: Message[], note: string | undefined): Message[] {
  const [first] = history;
  if (!note || !first) return history;
  const { content } = first;
  const text = `\n\n${note}`;
  return history.with(0, {
    ...first,
    content: typeof content === "string" ? content + text : [...content, { type: "text", text }],
  });
}

export async function chat(exchange: Exchange): Promise<Response> {
  const body = request(await exchange.json(), "");
  const { schema, description } = body.response_format ?? {};
  if (body.top_logprobs && !body.logprobs) throw refusal("top_logprobs", "top_logprobs needs logprobs: true.");
  checkToolChoice(body.tool_choice, body.tools);
  const served = exchange.take("language", body.model);
  return generate(exchange, {
    body,
    served,
    prompts: [withNote(body.messages, description)],
    options: {
      ...samplingOptions(body, served.model),
      maxTokens: Math.min(body.max_tokens ?? Infinity, body.max_completion_tokens ?? Infinity),
      tools: body.tools,
      toolChoice: body.tool_choice,
      parallelToolCalls: body.parallel_tool_calls,
      schema,
      reasoning: await reasoningFor(served.model, body.reasoning_effort),
      logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
      templateArgs: body.chat_template_kwargs,
    },
    labels: { id: "chatcmpl", whole: "chat.completion", chunk: "chat.completion.chunk" },
    writer: () => new ChatWriter(),
    fail: blame({
      CONTEXT_OVERFLOW: "messages",
      INVALID_MEDIA: "messages",
      // With both, only the message tells which.
      INVALID_SCHEMA: !schema ? "tools" : body.tools ? undefined : "response_format",
    }),
  });
}
