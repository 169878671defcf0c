import { join } from "node:path";
import type { ReasoningMarkers } from "../dialects/reasoning.js";
import { readGgufTokenizer } from "../gguf/tokenizer.js";
import { readByteVocabulary } from "./byte-vocabulary.js";
import { ChatTemplate } from "./chat-template.js";
import { type Continued, tokensAfter } from "./continuations.js";
import { wellFormed } from "./controls.js";
import type { TableData } from "./decoder.js";
import { Encoder, type Pieces } from "./encoder.js";
import { expand, type TextMessage, type TextPrompt } from "./placeholders.js";
import type { EncodeOptions } from "./prompt.js";
import { readTokenizerFiles } from "./tokenizer-files.js";
import { serve } from "./worker-server.js";

type Written = string | readonly TextMessage[];
type Encoding<P> = { prompt: P; options: EncodeOptions; limit: number };
export type Request =
  | { type: "load"; folder: string; gguf: string | undefined }
  | { type: "vocabulary"; path: string }
  | { type: "text"; text: string; limit: number }
  | ({ type: "encode" } & Encoding<Written>)
  | ({ type: "continuations"; texts: readonly string[] } & Encoding<TextPrompt>);

export interface Loaded {
  table: TableData;
  eosIds: number[];
  dialect: { calls: string; reasoning: ReasoningMarkers | undefined };
  /** The dialect's markers that are control tokens, and their ids. */
  markers: Map<string, number>;
  /** The template writes a space before an assistant's text, which the model then has to write too. */
  spacesReplies: boolean;
}

let encoder: Encoder;
let template: ChatTemplate;
let lastTurn: Promise<unknown> = Promise.resolve();

async function load(folder: string, gguf: string | undefined): Promise<Loaded> {
  const files = await (gguf ? readGgufTokenizer(join(folder, gguf)) : readTokenizerFiles(folder));
  encoder = new Encoder(files);
  template = new ChatTemplate(files.templates, files.namedTokens, encoder.controls);
  const eos = encoder.controls.idOf(files.namedTokens.eos_token);
  const { calls, reasoning } = template.dialect;
  const markers = new Map<string, number>();
  for (const marker of [...calls.markers, ...(reasoning?.markers ?? [])]) {
    const id = encoder.controls.idOf(marker);
    if (id !== undefined) markers.set(marker, id);
  }
  const dialect = { calls: calls.name, reasoning };
  return {
    table: encoder.table,
    eosIds: [eos ?? [], files.endTokens ?? []].flat(),
    dialect,
    markers,
    spacesReplies: template.spacesReplies,
  };
}

function render(prompt: Written, options: EncodeOptions): string {
  if (options.raw) return wellFormed(prompt as string);
  return template.render(typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt, options);
}

function encode(text: string, { prompt, options, limit }: Encoding<TextPrompt>): Pieces {
  if (options.raw) return encoder.encodeWithBos(text, limit);
  return encoder.encode(Array.isArray(prompt) ? expand(text, prompt) : text, limit);
}

async function* continueWith(texts: readonly string[], request: Encoding<TextPrompt>): Pieces<Continued> {
  const { prompt, options, limit } = request;
  if (ArrayBuffer.isView(prompt)) return { prompt, continuations: yield* tokensAfter(encoder, "\n", texts, limit) };
  const whole = render(prompt, options);
  const text = ((options.raw || options.continue) && whole.trimEnd()) || whole;
  const spaced = texts.map((continuation) => whole.slice(text.length) + continuation);
  return { prompt: yield* encode(text, request), continuations: yield* tokensAfter(encoder, text, spaced, limit) };
}

/** Requests take turns a piece at a time, so they hold one thread of the process's pool and one piece's memory. */
async function inTurns<T>(pieces: Pieces<T>, wanted: () => boolean): Promise<T | undefined> {
  for (;;) {
    const turn = lastTurn.then(() => (wanted() ? pieces.next() : undefined));
    lastTurn = turn.catch(() => {});
    const step = await turn;
    if (!step || step.done) return step?.value;
  }
}

serve<Request>((request, wanted) => {
  switch (request.type) {
    case "load":
      return load(request.folder, request.gguf);
    case "vocabulary":
      return readByteVocabulary(request.path);
    case "text":
      return inTurns(
        encoder.encodeWithBos(encoder.controls.hideSpellings(wellFormed(request.text)), request.limit),
        wanted,
      );
    case "encode":
      return inTurns(encode(render(request.prompt, request.options), request), wanted);
    case "continuations":
      return inTurns(continueWith(request.texts, request), wanted);
  }
});
