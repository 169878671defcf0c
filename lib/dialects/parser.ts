import { InferenceError, messageOf } from "../errors.js";
import type { OfferedTool } from "../text/prompt.js";
import { readArguments } from "./arguments.js";
import { Cursor, Needles, type Reading } from "./cursor.js";
import type { Dialect } from "./dialect.js";
import type { ReasoningMarkers } from "./reasoning.js";
import { callableTools, mustCall, type ReplyShape, reservedMarkers, triggersOf } from "./shape.js";

/** A call's "tool-input" pieces join to its arguments as JSON, in every format. `index` counts a reply's calls from 0. */
export type Piece =
  | { type: "text" | "reasoning"; text: string }
  | { type: "tool-input"; index: number; name: string; text: string }
  | { type: "tool-call"; index: number; name: string; arguments: Record<string, unknown> };

const NEWLINES = /^[\r\n]*/;

/** Takes apart a reply that `replyFormat` held to the same shape. The result does not depend on how the text is cut. */
export class ReplyParser {
  /** Whether to decode with `markers`. If not, the text passes through, and control tokens are best left out of it. */
  readonly needsMarkers: boolean;
  readonly #cursor = new Cursor();
  readonly #reading: Reading<unknown>;
  readonly #tools: readonly OfferedTool[];
  readonly #pieces: Piece[] = [];
  #reasoning = false;

  constructor(
    private readonly dialect: Dialect,
    private readonly shape: ReplyShape,
  ) {
    this.needsMarkers = !!dialect.reasoning || shape.tools.length > 0 || !!shape.answer;
    this.#tools = callableTools(shape);
    this.#reading = this.needsMarkers ? this.#reply() : this.#verbatim();
    this.#reading.next();
  }

  /** Whether the text so far ends inside reasoning. */
  get reasoning(): boolean {
    return this.#reasoning;
  }

  push(text: string): Piece[] {
    this.#cursor.text += text;
    try {
      if (this.#reading.next().done) this.#cursor.take();
    } catch (cause) {
      const message = `The model wrote a tool call that cannot be read (${messageOf(cause)}). Try again.`;
      throw new InferenceError("INVALID_OUTPUT", message, { cause });
    }
    return this.#pieces.splice(0);
  }

  end(): Piece[] {
    this.#cursor.ended = true;
    return this.push("");
  }

  #emit(piece: Exclude<Piece, { type: "tool-call" }>): void {
    const last = this.#pieces.at(-1);
    if (last?.type === piece.type) last.text += piece.text;
    else if (piece.text) this.#pieces.push(piece);
  }

  *#reply(): Reading<unknown> {
    const cursor = this.#cursor;
    const { dialect, shape } = this;
    const { reasoning, calls } = dialect;
    const thinks = reasoning && (yield* this.#opens(reasoning));
    if (thinks) yield* this.#think(reasoning);

    const triggers = triggersOf(dialect, this.#tools);
    const { envelope } = calls;
    if (envelope) {
      const headers = new Needles([envelope.answer, envelope.remark, envelope.end]);
      const header = shape.opening === "answer" && !mustCall(shape) ? envelope.answer : yield* cursor.accept(headers);
      if (header === envelope.answer) return yield* shape.answer ? this.#verbatim() : this.#prose("text", []);
      if (header === envelope.remark) cursor.take((yield* this.#prose("text", [envelope.end]))?.length);
    } else if (!shape.answer && !mustCall(shape)) {
      const frame = thinks ? reasoning.frame : undefined;
      const framed = frame && (yield* cursor.accept(new Needles([frame.open])));
      if (framed) yield* cursor.span(NEWLINES);
      yield* this.#prose("text", triggers, framed ? frame.close : "");
    } else if (!mustCall(shape) && !(yield* cursor.peek(new Needles(triggers)))) {
      return yield* this.#verbatim();
    }
    yield* this.#calls();
  }

  *#opens({ open }: ReasoningMarkers): Reading<boolean> {
    const cursor = this.#cursor;
    if (this.shape.opening !== "undecided") return this.shape.opening === "reasoning";
    const space = yield* cursor.span(/^\s*/);
    if (yield* cursor.accept(new Needles([open]))) return true;
    cursor.text = space + cursor.text;
    return false;
  }

  *#think({ close, gap }: ReasoningMarkers): Reading {
    const cursor = this.#cursor;
    this.#reasoning = true;
    yield* cursor.span(NEWLINES);
    if (!(yield* this.#prose("reasoning", [close]))) return;
    cursor.take(close.length);
    this.#reasoning = false;
    // A constrained answer may itself begin with a newline.
    if (!this.shape.answer) yield* cursor.span(NEWLINES);
    else if (!(yield* cursor.accept(new Needles([gap]))) && cursor.ended && gap.startsWith(cursor.text)) cursor.take();
  }

  /**
   * Free text up to one of `ends`, which stays unread. Whitespace waits, since it may be that marker's frame.
   * `closing` is left out if no text follows it.
   */
  *#prose(type: "text" | "reasoning", ends: readonly string[], closing = ""): Reading<string | undefined> {
    const cursor = this.#cursor;
    const { dialect, shape } = this;
    const needles = new Needles([...ends, closing, ...reservedMarkers(dialect, shape), dialect.reasoning?.open ?? ""]);
    let space = "";
    const sink = (text: string) => {
      const kept = ends.length > 0 || closing ? text.trimEnd() : text;
      if (kept) this.#emit({ type, text: space + kept });
      space = (kept ? "" : space) + text.slice(kept.length);
    };
    for (;;) {
      const marker = yield* cursor.until(needles, sink);
      if (marker === undefined) this.#emit({ type, text: space });
      if (marker === undefined || ends.includes(marker)) return marker;
      cursor.take(marker.length);
      if (marker !== closing) continue;
      const after = yield* cursor.span(/^\s*/);
      if (!(yield* cursor.more())) return undefined;
      if (!(yield* cursor.peek(new Needles(ends)))) sink(closing + after);
    }
  }

  *#verbatim(): Reading {
    while (yield* this.#cursor.more()) this.#emit({ type: "text", text: this.#cursor.take() });
  }

  *#calls(): Reading {
    const cursor = this.#cursor;
    const { calls } = this.dialect;
    const later = new Map(this.#tools.map((tool) => [calls.next?.(tool.name).trimStart() ?? "", tool]));
    let heads = new Map(this.#tools.flatMap((tool) => calls.first(tool.name).map((head) => [head, tool] as const)));
    for (let index = 0; ; index++, heads = later) {
      if (index > 0) yield* cursor.span(NEWLINES);
      const head = yield* cursor.accept(new Needles([...heads.keys()]));
      const tool = head && heads.get(head);
      // An answer may begin as a call does.
      if (!tool) return index === 0 && this.shape.answer && !cursor.ended ? yield* this.#verbatim() : undefined;
      const { name } = tool;
      let json = "";
      const whole = yield* readArguments(cursor, calls, tool.parameters, (text) => {
        json += text;
        this.#emit({ type: "tool-input", index, name, text });
      });
      if (!whole || (calls.tail && !(yield* cursor.accept(new Needles([calls.tail]))))) return;
      this.#pieces.push({ type: "tool-call", index, name, arguments: JSON.parse(json) });
    }
  }
}
