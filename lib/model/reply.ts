import type { Message, ToolCall } from "../text/index.js";
import type { ToolResult } from "../tools/execute.js";

export interface Logprob {
  token: number;
  /** A token may hold part of a character, which shows here as U+FFFD; `bytes` is exact. */
  text: string;
  bytes: number[];
  logprob: number;
  /** The likeliest tokens at this position, best first. */
  top?: Logprob[];
}

export interface Reply<T = unknown> {
  /** The text events, joined. A blank line parts what different tool rounds wrote, here and in `reasoning`. */
  text: string;
  reasoning: string;
  /** The calls that are left for you to answer. Those that `execute` has run are in `messages`. */
  toolCalls: ToolCall[];
  /** What to append to the history, tool rounds included. It survives JSON. */
  messages: Message[];
  /** The parsed answer, with `schema`, unless the reply was cut short or ends in tool calls. */
  object?: T;
  /** What was generated, without the token that ended it. */
  tokens: Uint32Array;
  /** With the option `logprobs`: one for each of `tokens`. */
  logprobs?: Logprob[];
  /** With `beams`: every finished beam of the last round, best first. */
  alternatives?: { text: string; score: number }[];
  /** "length" if `maxTokens` or the context ran out. */
  finishReason: "stop" | "length" | "tool-calls";
  /** With `overflow: "drop-oldest"`: how many messages, after the leading system messages, were left out. */
  droppedMessages?: number;
  /** Summed over tool rounds, except `contextTokens`: the length of the sequence at the end. */
  usage: {
    promptTokens: number;
    /** Those of `promptTokens` that were reused. */
    cachedTokens: number;
    completionTokens: number;
    /** Those of `completionTokens` that lie between the markers of reasoning. */
    reasoningTokens: number;
    contextTokens: number;
    /** Under a constraint or with tools: those of `completionTokens` that needed no step of their own. */
    filledTokens?: number;
    /** If the model was loaded with `draft`: the guesses that were verified, and those that were right. Both depend on timing. */
    draftedTokens?: number;
    acceptedTokens?: number;
  };
  /**
   * `firstTokenMs` counts from the call, any wait included. The rates leave out cached tokens and those from a
   * checkpoint. `tokensPerSecond` counts from the first token, or is 0.
   */
  timings: { firstTokenMs: number; promptTokensPerSecond: number; tokensPerSecond: number };
}

/** Later releases may add types. */
export type ReplyEvent<T = unknown> =
  /** `done` includes what was cached. Each tool round has its own. */
  | { type: "prefill"; done: number; total: number }
  | { type: "text"; text: string; logprobs?: Logprob[] }
  | { type: "reasoning"; text: string }
  /** A piece of a call's arguments, as JSON. It is provisional until the "tool-call" with this id. */
  | { type: "tool-input"; id: string; name: string; text: string }
  | { type: "tool-call"; call: ToolCall }
  | ({ type: "tool-result" } & ToolResult)
  | { type: "finish"; reply: Reply<T> };
