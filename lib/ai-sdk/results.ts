import type { Reply, ToolCall } from "../index.js";
import type { JSONObject, LanguageModelV4ToolCall, LanguageModelV4GenerateResult as Result } from "./spec.js";

export function toToolCall({ id, name, arguments: input }: ToolCall): LanguageModelV4ToolCall {
  return { type: "tool-call", toolCallId: id, toolName: name, input: JSON.stringify(input) };
}

export function contentOf({ reasoning, text, toolCalls }: Reply): Result["content"] {
  const prose = [{ type: "reasoning", text: reasoning } as const, { type: "text", text } as const];
  return [...prose.filter((part) => part.text), ...toolCalls.map(toToolCall)];
}

export function outcomeOf(reply: Reply): Pick<Result, "finishReason" | "usage" | "providerMetadata"> {
  const { finishReason, usage, timings, logprobs, alternatives, droppedMessages } = reply;
  const { promptTokens, cachedTokens, completionTokens, reasoningTokens } = usage;
  const extras = Object.entries({ timings, logprobs, alternatives, droppedMessages });
  return {
    finishReason: { unified: finishReason, raw: finishReason },
    usage: {
      inputTokens: {
        total: promptTokens,
        noCache: promptTokens - cachedTokens,
        cacheRead: cachedTokens,
        cacheWrite: undefined,
      },
      outputTokens: { total: completionTokens, text: completionTokens - reasoningTokens, reasoning: reasoningTokens },
      raw: usage,
    },
    providerMetadata: { mlx: Object.fromEntries(extras.filter(([, value]) => value !== undefined)) as JSONObject },
  };
}

export const FAILED: Pick<Result, "finishReason" | "usage"> = {
  finishReason: { unified: "error", raw: undefined },
  usage: {
    inputTokens: { total: undefined, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
    outputTokens: { total: undefined, text: undefined, reasoning: undefined },
  },
};
