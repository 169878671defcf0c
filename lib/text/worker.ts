import { readByteVocabulary } from "./byte-vocabulary.js";
import { ChatTemplate } from "./chat-template.js";
import type { TableData } from "./decoder.js";
import { Encoder } from "./encoder.js";
import type { Message, PromptOptions } from "./prompt.js";
import { readTokenizerFiles } from "./tokenizer-files.js";
import { serve } from "./worker-server.js";

type EncodeRequest = {
  type: "encode";
  prompt: string | readonly Message[];
  options: PromptOptions;
  limit: number;
};
export type Request = { type: "load"; folder: string } | { type: "vocabulary"; path: string } | EncodeRequest;
export type Loaded = { table: TableData; eosIds: number[] };

let encoder: Encoder;
let template: ChatTemplate;
let lastTurn: Promise<unknown> = Promise.resolve();

async function load(folder: string): Promise<Loaded> {
  const files = await readTokenizerFiles(folder);
  encoder = new Encoder(files);
  template = new ChatTemplate(files.templates, files.namedTokens, encoder.controls);
  const eos = encoder.controls.idOf(files.namedTokens.eos_token);
  return { table: encoder.table, eosIds: eos === undefined ? [] : [eos] };
}

async function encode(
  { prompt, options, limit }: EncodeRequest,
  wanted: () => boolean,
): Promise<Uint32Array | undefined> {
  const pieces = options.raw
    ? encoder.encodeRaw(prompt as string, limit)
    : encoder.encode(
        template.render(typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt, options),
        limit,
      );
  // Requests take turns a piece at a time, so they hold one thread of the process's pool and one piece's memory.
  for (;;) {
    const turn = lastTurn.then(() => (wanted() ? pieces.next() : undefined));
    lastTurn = turn.catch(() => {});
    const step = await turn;
    if (!step || step.done) return step?.value;
  }
}

serve<Request>((request, wanted) => {
  if (request.type === "vocabulary") return readByteVocabulary(request.path);
  return request.type === "load" ? load(request.folder) : encode(request, wanted);
});
