import type { Message } from "../text/index.js";
import type { Reply, ReplyEvent } from "./reply.js";
import type { Round } from "./round.js";

type Span = { tokens: number; seconds: number };

/** Adds the rounds of one call up to its reply. */
export class Rounds {
  readonly messages: Message[] = [];
  readonly #rounds: Round[] = [];
  readonly #calledAt = performance.now();
  readonly #written = { text: "", reasoning: "" };

  constructor(
    private readonly emit: (event: ReplyEvent) => void,
    private readonly countsDrafts: boolean,
  ) {}

  /** Takes the events of one round, and starts a new paragraph if an earlier one wrote something. */
  listener(): (event: ReplyEvent) => void {
    const breaks = { text: this.#written.text && "\n\n", reasoning: this.#written.reasoning && "\n\n" };
    return (event) => {
      if ((event.type === "text" || event.type === "reasoning") && event.text) {
        event.text = breaks[event.type] + event.text;
        breaks[event.type] = "";
        this.#written[event.type] += event.text;
      }
      this.emit(event);
    };
  }

  add(round: Round): void {
    const { text, reasoning, calls } = round.writer;
    this.#rounds.push(round);
    this.messages.push({
      role: "assistant",
      content: text,
      ...(reasoning && { reasoning }),
      ...(calls.length > 0 && { toolCalls: structuredClone(calls) }),
    });
  }

  get usage(): Reply["usage"] {
    const sum = (count: (round: Round) => number) => this.#rounds.reduce((total, round) => total + count(round), 0);
    const last = this.#rounds.at(-1);
    return {
      promptTokens: sum(({ meter }) => meter.promptTokens),
      cachedTokens: sum(({ meter }) => Math.min(meter.cached, meter.promptTokens)),
      completionTokens: sum(({ writer }) => writer.tokens.length),
      reasoningTokens: sum(({ writer }) => writer.reasoningTokens),
      contextTokens: last ? last.meter.promptTokens + last.writer.tokens.length : 0,
      ...(last?.constrained && { filledTokens: sum(({ meter }) => meter.filled) }),
      ...(this.countsDrafts && {
        draftedTokens: sum(({ meter }) => meter.drafted),
        acceptedTokens: sum(({ meter }) => meter.accepted),
      }),
    };
  }

  reply(withLogprobs: boolean): Reply<never> {
    const rounds = this.#rounds;
    const { writer, meter: _, constrained: __, ...extras } = rounds.at(-1) as Round;
    return {
      ...this.#written,
      toolCalls: writer.calls,
      messages: this.messages,
      tokens: Uint32Array.from(rounds.flatMap(({ writer }) => writer.tokens)),
      ...(withLogprobs && { logprobs: rounds.flatMap(({ writer }) => writer.logprobs) }),
      finishReason: !writer.ending ? "length" : writer.calls.length > 0 ? "tool-calls" : "stop",
      usage: this.usage,
      timings: {
        firstTokenMs: (rounds[0]?.meter.firstTokenAt ?? this.#calledAt) - this.#calledAt,
        promptTokensPerSecond: rate(rounds.map(({ meter }) => meter.prefill)),
        tokensPerSecond: rate(rounds.map(({ meter }) => meter.decode)),
      },
      ...extras,
    };
  }
}

function rate(spans: Span[]): number {
  const sum = (key: keyof Span) => spans.reduce((total, span) => total + span[key], 0);
  return sum("seconds") > 0 ? sum("tokens") / sum("seconds") : 0;
}
