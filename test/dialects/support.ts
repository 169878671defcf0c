import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Dialect, type Piece, ReplyParser, type ReplyShape } from "../../lib/dialects/index.js";
import type { Codec, Message, OfferedTool } from "../../lib/text/index.js";
import { ROOT } from "../support.js";
import { open, readFixture, variant } from "../text/support.js";

const FIXTURES = join(ROOT, "test/fixtures/tools");

interface Family {
  /** The first `stops` of them are stop tokens. */
  controls: string[];
  stops: number;
  added: string[];
  offer: string;
  history: string | null;
  replies: Record<string, string>;
}

/** Written by scripts/oracles/tools.py. */
export const expected: {
  tools: OfferedTool[];
  replies: Record<string, Omit<Message, "role"> & { content: string }>;
  families: Record<string, Family>;
} = JSON.parse(readFileSync(join(FIXTURES, "expected.json"), "utf8"));

export const NAMES = Object.keys(expected.families);
export const { tools } = expected;
export const templateOf = (name: string) => readFileSync(join(FIXTURES, `${name}.jinja`), "utf8");

/** A family's tokenizer, which is small enough for the tiny models. */
export function filesOf(name: string, template: unknown = templateOf(name)) {
  const { controls, stops, added } = expected.families[name];
  const tokenizer = readFixture("qwen3", "tokenizer.json");
  const { model } = tokenizer;
  const size = 280;
  model.vocab = Object.fromEntries(Object.entries<number>(model.vocab).filter(([, id]) => id < size));
  model.merges = model.merges.slice(0, size - 256);
  tokenizer.added_tokens = [...controls, ...added].map((content, index) => ({
    id: size + index,
    content,
    special: index < controls.length,
  }));
  return {
    "tokenizer.json": JSON.stringify(tokenizer),
    "tokenizer_config.json": JSON.stringify({ chat_template: template }),
    "generation_config.json": JSON.stringify({ eos_token_id: Array.from({ length: stops }, (_, i) => size + i) }),
  };
}

const codecs = new Map<string, Promise<Codec>>();

export function codecOf(name: string, template?: unknown): Promise<Codec> {
  const key = JSON.stringify([name, template]);
  if (!codecs.has(key)) codecs.set(key, open(variant("qwen3", filesOf(name, template))));
  return codecs.get(key);
}

export function shapeOf(fields: Partial<ReplyShape> = {}): ReplyShape {
  const rest = { answer: undefined, reasoningBudget: undefined };
  return { opening: "undecided", tools, toolChoice: "auto", parallel: true, ...rest, ...fields };
}

/** The pieces, with neighbours of a kind joined. */
export function parse(dialect: Dialect, shape: ReplyShape, chunks: Iterable<string>): Piece[] {
  const parser = new ReplyParser(dialect, shape);
  const joined: Piece[] = [];
  for (const piece of [...Array.from(chunks).flatMap((chunk) => parser.push(chunk)), ...parser.end()]) {
    const last = joined.at(-1);
    if (last?.type === piece.type && "text" in last && "text" in piece) last.text += piece.text;
    else joined.push(piece);
  }
  return joined;
}

export function summary(pieces: Piece[]) {
  const textOf = (type: string) =>
    pieces.map((piece) => (piece.type === type && "text" in piece ? piece.text : "")).join("");
  const calls = pieces.flatMap((piece) => (piece.type === "tool-call" ? [[piece.name, piece.arguments]] : []));
  return { text: textOf("text"), reasoning: textOf("reasoning"), calls };
}
