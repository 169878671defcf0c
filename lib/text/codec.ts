import { join } from "node:path";
import { InferenceError } from "../errors.js";
import { readConfig } from "../model-files.js";
import { type Decoder, TokenTable } from "./decoder.js";
import type { Prompt, PromptOptions } from "./prompt.js";
import { TextThread } from "./thread.js";
import type { Loaded } from "./worker.js";

/** Turns a checkpoint's prompts into token ids, and its token ids into text. */
export interface Codec {
  /** Every id that ends a reply, according to generation_config.json, config.json or the tokenizer. */
  readonly stopTokens: readonly number[];
  /** Takes a checked prompt. Text that is plainly longer than `limit` tokens is refused without encoding all of it. */
  encode(prompt: Prompt, options: PromptOptions & { signal?: AbortSignal; limit?: number }): Promise<Uint32Array>;
  /** Control tokens are spelled out. An id without a token gives no text. */
  decode(tokens: ArrayLike<number>): string;
  bytesOf(token: number): Uint8Array;
  /** Control tokens give no text. "text" drops SentencePiece's leading space, as `decode` does. */
  decoder(start: "text" | "continuation"): Decoder;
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

const abandoned = new FinalizationRegistry<TextThread>((thread) => void thread.close());

export async function loadCodec(folder: string): Promise<Codec> {
  const eosIds = await Promise.all(["generation_config.json", "config.json"].map((f) => readEosIds(join(folder, f))));
  const thread = new TextThread();
  const loaded = await thread.call<Loaded>({ type: "load", folder }).catch(async (error: unknown) => {
    await thread.close();
    throw error;
  });
  const table = new TokenTable(loaded.table);
  // Every method holds the table, so the thread outlives even a method that was taken off the codec.
  abandoned.register(table, thread);
  return {
    stopTokens: [...new Set([...eosIds.flat(), ...loaded.eosIds])],
    async encode(prompt, { raw, continue: continues, templateArgs, signal, limit = Infinity }) {
      signal?.throwIfAborted();
      if (ArrayBuffer.isView(prompt)) return prompt;
      return thread.call(
        { type: "encode", prompt, options: { raw, continue: continues, templateArgs }, limit },
        signal,
      );
    },
    decode: (tokens) => table.decode(tokens),
    bytesOf: (token) => table.bytesOf(token).slice(),
    decoder: (start) => table.decoder(start),
    dispose: () => thread.close(),
  };
}
