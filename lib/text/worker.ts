import { type MessagePort, parentPort } from "node:worker_threads";
import { type ErrorCode, InferenceError, messageOf } from "../errors.js";
import { readByteVocabulary } from "./byte-vocabulary.js";
import { ChatTemplate } from "./chat-template.js";
import type { TableData } from "./decoder.js";
import { Encoder } from "./encoder.js";
import type { Message, PromptOptions } from "./prompt.js";
import { readTokenizerFiles } from "./tokenizer-files.js";

type EncodeRequest = {
  type: "encode";
  id: number;
  prompt: string | readonly Message[];
  options: PromptOptions;
  limit: number;
};
export type Request =
  | { type: "load"; id: number; folder: string }
  | { type: "vocabulary"; id: number; path: string }
  | EncodeRequest
  | { type: "cancel"; id: number };
export type Answer = { id: number; value: unknown } | { id: number; code: ErrorCode; message: string };
export type Loaded = { table: TableData; eosIds: number[] };

const port = parentPort as MessagePort;
const wanted = new Set<number>();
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

async function encode({ id, prompt, options, limit }: EncodeRequest): Promise<Uint32Array | undefined> {
  const pieces = options.raw
    ? encoder.encodeRaw(prompt as string, limit)
    : encoder.encode(
        template.render(typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt, options),
        limit,
      );
  // Requests take turns a piece at a time, so they hold one thread of the process's pool and one piece's memory.
  for (;;) {
    const turn = lastTurn.then(() => (wanted.has(id) ? pieces.next() : undefined));
    lastTurn = turn.catch(() => {});
    const step = await turn;
    if (!step || step.done) return step?.value;
  }
}

function answer(request: Exclude<Request, { type: "cancel" }>): Promise<unknown> {
  if (request.type === "vocabulary") return readByteVocabulary(request.path);
  return request.type === "load" ? load(request.folder) : encode(request);
}

port.on("message", async (request: Request) => {
  const { id } = request;
  if (request.type === "cancel") return void wanted.delete(id);
  wanted.add(id);
  try {
    const value = await answer(request);
    port.postMessage({ id, value } satisfies Answer);
  } catch (error) {
    const { code, message } =
      error instanceof InferenceError
        ? error
        : new InferenceError("INTERNAL", `Tokenizing failed: ${messageOf(error)}. Please report this.`);
    port.postMessage({ id, code, message } satisfies Answer);
  } finally {
    wanted.delete(id);
  }
});
