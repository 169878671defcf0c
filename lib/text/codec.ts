import { join } from "node:path";
import { callFormatNamed, type Dialect } from "../dialects/dialect.js";
import { openingAfter, openingOfRaw, openingWithin, pastReasoning } from "../dialects/opening.js";
import type { Opening } from "../dialects/shape.js";
import { InferenceError } from "../errors.js";
import { readConfig } from "../model-files.js";
import type { Continued } from "./continuations.js";
import { type Decoder, TokenTable } from "./decoder.js";
import type { TextPrompt } from "./placeholders.js";
import { type EncodeOptions, type Message, type Prompt, textOf } from "./prompt.js";
import { TextThread } from "./thread.js";
import type { Loaded } from "./worker.js";

/** Text that is plainly longer than `limit` tokens is refused without encoding all of it. */
type Bounds = { signal?: AbortSignal | undefined; limit?: number };

/** Turns a checkpoint's prompts into token ids, and its token ids into text. */
export interface Codec {
  /** Every id that ends a reply, according to generation_config.json, config.json or the tokenizer. */
  readonly stopTokens: readonly number[];
  readonly dialect: Dialect;
  /** Takes a checked prompt. Raw text and ids have no template, so `tools` and `reasoning` leave them as they are. */
  encode(prompt: TextPrompt, options: EncodeOptions & Bounds): Promise<Uint32Array>;
  /**
   * The tokens that each text has after the prompt; it stays text. As in lm-evaluation-harness, whitespace that ends a
   * raw or continued prompt moves to the start of each.
   */
  encodeContinuations(
    prompt: TextPrompt,
    texts: readonly string[],
    options: EncodeOptions & Bounds,
  ): Promise<Continued>;
  /** With BOS, as a raw prompt has, but a control token's spelling stays text. */
  encodeText(text: string, options: Bounds): Promise<Uint32Array>;
  /** How the reply starts, given what `encode` returned and what it was given. */
  opening(ids: Uint32Array, prompt: Prompt, options: EncodeOptions): Opening;
  /** For grammars: each token's bytes as a decoder with `markers` gives them. A new copy each time. */
  vocabulary(): { bytes: Uint8Array; offsets: Uint32Array };
  /** Control tokens are spelled out. An id without a token gives no text. */
  decode(tokens: ArrayLike<number>): string;
  bytesOf(token: number): Uint8Array;
  /**
   * Control tokens give no text. With `markers`, the dialect's are spelled out, and no stop token is. "text" drops
   * SentencePiece's leading space, as `decode` does, or one that the template would write again. So a reply under a
   * grammar is a "continuation".
   */
  decoder(start: "text" | "continuation", options?: { markers?: boolean }): Decoder;
  /** Frees the tokenizer without waiting for the collector. Encoding then rejects with DISPOSED; decoding still works. */
  dispose(): Promise<void>;
}

async function readEosIds(path: string): Promise<number[]> {
  const config = await readConfig(path);
  const ids = [config?.eos_token_id ?? []].flat();
  if (ids.every((id): id is number => Number.isInteger(id))) return ids.filter((id) => id >= 0);
  const message = `eos_token_id in ${path} must be a token id or a list of them, but it is ${JSON.stringify(ids)}.`;
  throw new InferenceError("INVALID_MODEL", `${message} Repair it, or download the model again.`);
}

/** In tokens: more than a template writes between a marker and the end of a prompt. */
const TAIL = 64;

const abandoned = new FinalizationRegistry<TextThread>((thread) => void thread.close());

/** If `gguf` names a file in the folder, everything comes from that. */
export async function loadCodec(folder: string, gguf?: string): Promise<Codec> {
  const configs = gguf ? [] : ["generation_config.json", "config.json"];
  const eosIds = await Promise.all(configs.map((f) => readEosIds(join(folder, f))));
  const thread = new TextThread();
  const loaded = await thread.call<Loaded>({ type: "load", folder, gguf }).catch(async (error: unknown) => {
    await thread.close();
    throw error;
  });
  const table = new TokenTable(loaded.table);
  // Every method holds the table, so the thread outlives even a method that was taken off the codec.
  abandoned.register(table, thread);
  const stops = new Set([...eosIds.flat(), ...loaded.eosIds]);
  const markers = new Set(loaded.markers.values());
  const dialect = {
    ...loaded.dialect,
    calls: callFormatNamed(loaded.dialect.calls),
    controls: [...loaded.markers.keys()],
  };
  const isSilent = (token: number) => stops.has(token) || (table.isControl(token) && !markers.has(token));
  const requestOf = ({
    raw,
    continue: continues,
    templateArgs,
    tools,
    reasoning,
    limit = Infinity,
  }: EncodeOptions & Bounds) => ({
    options: { raw, continue: continues, templateArgs, tools, reasoning },
    limit,
  });
  return {
    stopTokens: [...stops],
    dialect,
    async encode(prompt, options) {
      options.signal?.throwIfAborted();
      if (ArrayBuffer.isView(prompt)) return prompt;
      return thread.call({ type: "encode", prompt, ...requestOf(options) }, options.signal);
    },
    encodeContinuations: (prompt, texts, options) =>
      thread.call({ type: "continuations", prompt, texts, ...requestOf(options) }, options.signal),
    encodeText: (text, { signal, limit = Infinity }) => thread.call({ type: "text", text, limit }, signal),
    opening(ids, prompt, options) {
      if (!dialect.reasoning && !dialect.calls.envelope) return "answer";
      if (options.raw || ArrayBuffer.isView(prompt)) {
        return openingOfRaw(dialect, table.decode(ids.subarray(ids.findLastIndex(isSilent) + 1)));
      }
      const written = options.continue ? textOf(prompt.at(-1) as Message) : "";
      const tail = table.decode(ids.subarray(-(Buffer.byteLength(written) + TAIL)));
      const opening = options.continue ? openingWithin(dialect, tail, written) : openingAfter(dialect, tail);
      return opening === "undecided" && options.reasoning?.enabled === false ? pastReasoning(dialect) : opening;
    },
    vocabulary: () => table.without(isSilent),
    decode: (tokens) => table.decode(tokens),
    bytesOf: (token) => table.bytesOf(token).slice(),
    decoder: (start, options) =>
      table.decoder(
        start === "text" && loaded.spacesReplies ? "spaced" : start,
        options?.markers ? isSilent : undefined,
      ),
    dispose: () => thread.close(),
  };
}
