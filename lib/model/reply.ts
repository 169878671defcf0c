import type { GenerationProgress, Score } from "../addon.js";
import { type Codec, type Message, StopMatcher } from "../text/index.js";

export interface Logprob {
  token: number;
  /** A token may hold part of a character, which shows here as U+FFFD; `bytes` is exact. */
  text: string;
  bytes: number[];
  logprob: number;
  /** The likeliest tokens at this position, best first. */
  top?: Logprob[];
}

export interface ToolCall {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

export interface Reply {
  text: string;
  /** Empty: a model's thinking is not told apart from its answer, and stays in `text`. */
  reasoning: string;
  /** Empty, since no tools can be offered. */
  toolCalls: ToolCall[];
  /** What to append to the history. It survives JSON. */
  messages: Message[];
  /** What was generated, without the token that ended it. */
  tokens: Uint32Array;
  /** With the option `logprobs`: one for each of `tokens`. */
  logprobs?: Logprob[];
  /** "length" if `maxTokens` or the context ran out. */
  finishReason: "stop" | "length";
  /** With `overflow: "drop-oldest"`: how many messages, after the leading system messages, were left out. */
  droppedMessages?: number;
  /** `cachedTokens` of the `promptTokens` were reused. `contextTokens` is the length of the sequence at the end. */
  usage: {
    promptTokens: number;
    cachedTokens: number;
    completionTokens: number;
    reasoningTokens: number;
    contextTokens: number;
  };
  /**
   * `firstTokenMs` counts from the call, any wait included. The rates leave out cached tokens and those from a
   * checkpoint. `tokensPerSecond` counts from the first token, or is 0.
   */
  timings: { firstTokenMs: number; promptTokensPerSecond: number; tokensPerSecond: number };
}

/** Later releases may add types. */
export type ReplyEvent =
  /** `done` includes what was cached. */
  | { type: "prefill"; done: number; total: number }
  | { type: "text"; text: string; logprobs?: Logprob[] }
  | { type: "finish"; reply: Reply };

export interface ReplyPlan {
  promptTokens: number;
  stopTokens: readonly number[];
  stop: readonly string[];
  /** The reply goes on from text, and does not open a message. */
  continues: boolean;
  logprobs: boolean;
  /** On the clock of `performance.now()`. */
  calledAt: number;
}

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** Turns the engine's tokens into events, and at the end into a reply. */
export class ReplyWriter {
  readonly #codec: Codec;
  readonly #plan: ReplyPlan;
  readonly #emit: (event: ReplyEvent) => void;
  readonly #decoder: ReturnType<Codec["decoder"]>;
  readonly #matcher: StopMatcher;
  readonly #tokens: number[] = [];
  readonly #logprobs: Logprob[] = [];
  #logprobsSent = 0;
  #text = "";
  #ending: "token" | "string" | undefined;
  #drawn = 0;
  #replayed = 0;
  #cached = 0;
  #firstTokenMs: number | undefined;
  #firstSeconds = 0;
  #lastSeconds = 0;

  constructor(codec: Codec, plan: ReplyPlan, emit: (event: ReplyEvent) => void) {
    this.#codec = codec;
    this.#plan = plan;
    this.#emit = emit;
    this.#decoder = codec.decoder(plan.continues ? "continuation" : "text");
    this.#matcher = new StopMatcher(plan.stop);
  }

  /** The engine does not know of stop strings, so it has to be told to stop. */
  get metStopString(): boolean {
    return this.#ending === "string";
  }

  get ended(): boolean {
    return this.#ending !== undefined;
  }

  /** Takes a token that an earlier run drew. The engine will see it as part of the prompt. */
  replay(token: number, scores?: Score[]): void {
    this.#replayed++;
    this.#take(token, scores);
  }

  accept({ prefilled, cached, seconds, token, scores }: GenerationProgress): void {
    if (this.#drawn === 0) {
      this.#cached = cached;
      this.#emit({ type: "prefill", done: prefilled, total: this.#plan.promptTokens + this.#replayed });
    }
    if (token === undefined) return;
    if (this.#drawn++ === 0) this.#firstSeconds = seconds;
    this.#lastSeconds = seconds;
    this.#take(token, scores);
  }

  #take(token: number, scores: Score[] = []): void {
    this.#firstTokenMs ??= performance.now() - this.#plan.calledAt;
    if (this.#plan.stopTokens.includes(token)) {
      this.#ending = "token";
      return;
    }
    const text = this.#match(this.#decoder.push(token));
    if (!this.#ending) {
      this.#tokens.push(token);
      const [own, ...top] = scores.map((score) => this.#describe(score));
      if (own) this.#logprobs.push(top.length > 0 ? { ...own, top } : own);
    }
    if (text) this.#write(text);
  }

  finish(): Reply {
    let rest = this.metStopString ? "" : this.#match(this.#decoder.end());
    if (!this.metStopString) rest += this.#matcher.end();
    if (rest || this.#logprobsSent < this.#logprobs.length) this.#write(rest);

    const { promptTokens } = this.#plan;
    const completionTokens = this.#tokens.length;
    return {
      text: this.#text,
      reasoning: "",
      toolCalls: [],
      messages: [{ role: "assistant", content: this.#text }],
      tokens: Uint32Array.from(this.#tokens),
      ...(this.#plan.logprobs && { logprobs: this.#logprobs }),
      finishReason: this.#ending ? "stop" : "length",
      usage: {
        promptTokens,
        cachedTokens: Math.min(this.#cached, promptTokens),
        completionTokens,
        reasoningTokens: 0,
        contextTokens: promptTokens + completionTokens,
      },
      timings: {
        firstTokenMs: this.#firstTokenMs ?? 0,
        promptTokensPerSecond:
          this.#drawn > 0 ? (promptTokens + this.#replayed - this.#cached) / this.#firstSeconds : 0,
        tokensPerSecond: this.#drawn > 1 ? (this.#drawn - 1) / (this.#lastSeconds - this.#firstSeconds) : 0,
      },
    };
  }

  #match(piece: string): string {
    const { text, stopped } = this.#matcher.push(piece);
    if (stopped) this.#ending = "string";
    return text;
  }

  #write(text: string): void {
    this.#text += text;
    const logprobs = this.#logprobs.slice(this.#logprobsSent);
    this.#logprobsSent = this.#logprobs.length;
    this.#emit({ type: "text", text, ...(this.#plan.logprobs && { logprobs }) });
  }

  #describe({ token, logprob }: Score): Logprob {
    const bytes = this.#codec.bytesOf(token);
    return { token, text: utf8.decode(bytes), bytes: [...bytes], logprob };
  }
}
