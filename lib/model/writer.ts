import type { Score } from "../addon/generation.js";
import { type Dialect, type Piece, ReplyParser, type ReplyShape } from "../dialects/index.js";
import { type Codec, StopMatcher, type ToolCall } from "../text/index.js";
import { newCallId } from "../tools/execute.js";
import type { Logprob, ReplyEvent } from "./reply.js";

export interface WriterPlan {
  codec: Codec;
  dialect: Dialect;
  shape: ReplyShape;
  stopTokens: readonly number[];
  stop: readonly string[];
  /** A space that the reply begins with is part of it. */
  exact: boolean;
  logprobs: boolean;
}

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const isText = ({ type }: Piece) => type === "text";

/** Turns the tokens of one assistant message into events, and keeps what they add up to. */
export class Writer {
  text = "";
  reasoning = "";
  readonly calls: ToolCall[] = [];
  readonly tokens: number[] = [];
  readonly logprobs: Logprob[] = [];
  ending: "token" | "string" | "grammar" | undefined;

  readonly #decoder: ReturnType<Codec["decoder"]>;
  readonly #parser: ReplyParser;
  readonly #matcher: StopMatcher;
  readonly #ids: string[] = [];
  /** The bytes of each token of the reasoning, as Latin-1. */
  readonly #thoughts: string[] = [];
  /** Those of `logprobs` that the next text event carries. */
  #unsent: Logprob[] = [];

  constructor(
    private readonly plan: WriterPlan,
    private readonly emit: (event: ReplyEvent) => void,
  ) {
    this.#parser = new ReplyParser(plan.dialect, plan.shape);
    this.#decoder = plan.codec.decoder(plan.exact ? "continuation" : "text", { markers: this.#parser.needsMarkers });
    this.#matcher = new StopMatcher(plan.stop);
  }

  get reasoningTokens(): number {
    return this.#thoughts.length;
  }

  take(token: number, scores: Score[] = []): void {
    if (this.plan.stopTokens.includes(token)) this.ending ??= "token";
    if (this.ending) return;
    const thinking = this.#parser.reasoning;
    const pieces = this.#screen(this.#parser.push(this.#decoder.push(token)));
    if (thinking) this.#think(token);
    if (!this.ending) {
      this.tokens.push(token);
      const [own, ...top] = scores.map((score) => this.#describe(score));
      if (own) this.logprobs.push(top.length > 0 ? { ...own, top } : own);
      if (own) this.#unsent.push(this.logprobs.at(-1) as Logprob);
    }
    if (thinking || this.#parser.reasoning) this.#unsent = pieces.some(isText) ? this.#unsent.slice(-1) : [];
    for (const piece of pieces) this.#write(piece);
  }

  /** Lets out what was held back. */
  end(): void {
    const rest = this.ending === "string" ? [] : [...this.#parser.push(this.#decoder.end()), ...this.#parser.end()];
    for (const piece of this.#screen(rest)) this.#write(piece);
    const text = this.#matcher.end();
    if (text || (this.#unsent.length > 0 && this.#ids.length === 0)) this.#write({ type: "text", text });
  }

  /** Ends the pieces at a stop string, and holds back text that may begin one. */
  #screen(pieces: Piece[]): Piece[] {
    const passed: Piece[] = [];
    for (const piece of pieces) {
      const { text, stopped } = piece.type === "text" ? this.#matcher.push(piece.text) : { text: this.#matcher.end() };
      if (text) passed.push({ type: "text", text });
      if (stopped) this.ending = "string";
      if (stopped) break;
      if (piece.type !== "text") passed.push(piece);
    }
    return passed;
  }

  #think(token: number): void {
    this.#thoughts.push(Buffer.from(this.plan.codec.bytesOf(token)).toString("latin1"));
    if (this.#parser.reasoning) return;
    // The closing marker may have taken several tokens.
    const whole = this.#thoughts.join("");
    let excess = whole.length - whole.lastIndexOf(this.plan.dialect.reasoning?.close ?? "");
    while (excess > 0 && (this.#thoughts.at(-1)?.length ?? Infinity) <= excess) {
      excess -= (this.#thoughts.pop() as string).length;
    }
  }

  #write(piece: Piece): void {
    const logprobs = piece.type === "reasoning" ? [] : this.#unsent.splice(0);
    if (piece.type === "tool-input" || piece.type === "tool-call") {
      const id = this.#ids[piece.index] ?? newCallId();
      this.#ids[piece.index] = id;
      const { name } = piece;
      if (piece.type === "tool-input") {
        this.emit({ type: "tool-input", id, name, text: piece.text });
      } else {
        this.calls.push({ id, name, arguments: piece.arguments });
        this.emit({ type: "tool-call", call: { id, name, arguments: structuredClone(piece.arguments) } });
      }
    } else {
      this[piece.type] += piece.text;
      this.emit({ ...piece, ...(piece.type === "text" && this.plan.logprobs && { logprobs }) });
    }
  }

  #describe({ token, logprob }: Score): Logprob {
    const bytes = this.plan.codec.bytesOf(token);
    return { token, text: utf8.decode(bytes), bytes: [...bytes], logprob };
  }
}
