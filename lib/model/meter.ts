import type { GenerationProgress } from "../addon/generation.js";
import type { ReplyEvent } from "./reply.js";

/** Reports one round's prefill, and times it and the tokens after it. */
export class Meter {
  /** Tokens that an earlier run drew. The engine sees them as part of the prompt. */
  replayed = 0;
  cached = 0;
  filled = 0;
  drafted = 0;
  accepted = 0;
  /** On the clock of `performance.now()`. */
  firstTokenAt: number | undefined;
  prefill = { tokens: 0, seconds: 0 };
  /** From the first token on. */
  decode = { tokens: 0, seconds: 0 };
  #drawing = false;

  constructor(
    readonly promptTokens: number,
    private readonly emit: (event: ReplyEvent) => void,
    /** The first token comes with a whole block, whose time counts as decoding. */
    private readonly inBlocks = false,
  ) {}

  replay(): void {
    this.replayed++;
    this.firstTokenAt ??= performance.now();
  }

  accept({ prefilled, cached, seconds, token, drafted, accepted }: GenerationProgress): void {
    this.drafted = drafted ?? this.drafted;
    this.accepted = accepted ?? this.accepted;
    if (this.#drawing) {
      if (token !== undefined)
        this.decode = { tokens: this.decode.tokens + 1, seconds: seconds - this.prefill.seconds };
      return;
    }
    const total = this.promptTokens + this.replayed;
    const done = token === undefined ? prefilled : total;
    this.cached = cached;
    if (token !== undefined && this.inBlocks) this.decode = { tokens: 1, seconds: seconds - this.prefill.seconds };
    else this.prefill = { tokens: done - cached, seconds };
    this.emit({ type: "prefill", done, total });
    if (token === undefined) return;
    this.#drawing = true;
    this.firstTokenAt ??= performance.now();
  }
}
