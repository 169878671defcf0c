import { Controls } from "../text/controls.js";
import { WorkerClient } from "../text/worker-client.js";
import type { Frames } from "./frame.js";
import type { Encoded, Loaded, Request } from "./worker.js";

// In characters. The library needs over 100 bytes for each, and a batch can be neither cancelled nor left at exit.
const BATCH = 16_384;
const LONGEST_STRETCH = 16_384;
const SHORTEST_STRETCH = 2048;
/** How much of the text before a stretch is taken into account. */
const CONTEXT = 256;
/** More than prose takes, so that one stretch is usually enough. */
const CHARACTERS_PER_TOKEN = 6;

/** Where tokens end: before a space, or else at the end of a clause in a script without them. */
const LAST_BREAKS = [/^.*\S(?= )/su, /^.*\p{L}(?=[\n，。、])/su];

function endOfStretch(text: string, start: number, size: number): number {
  const end = start + size;
  if (end >= text.length) return text.length;
  const from = end - (size >> 1);
  const window = text.slice(from, end);
  for (const pattern of LAST_BREAKS) {
    const match = pattern.exec(window);
    if (match) return from + match[0].length;
  }
  if (size < LONGEST_STRETCH) return endOfStretch(text, start, LONGEST_STRETCH);
  return (text.codePointAt(end - 1) as number) > 0xffff ? end - 1 : end;
}

const abandoned = new FinalizationRegistry<WorkerClient<Request>>((thread) => void thread.close());

/** Tokenizes on a thread of its own. Whatever is asked for while that is busy goes into its next batch. */
export class Tokenizer {
  readonly frames: Frames;
  readonly controls: Controls;
  readonly #thread: WorkerClient<Request>;
  readonly #queue: { text: string; resolve(ids: Uint32Array): void; reject(reason: unknown): void }[] = [];
  #busy = false;

  static async load(folder: string, lowerCase: boolean): Promise<Tokenizer> {
    const thread = new WorkerClient<Request>("retrieval/worker.js");
    try {
      return new Tokenizer(thread, await thread.call<Loaded>({ type: "load", folder, lowerCase }));
    } catch (error) {
      await thread.close();
      throw error;
    }
  }

  private constructor(thread: WorkerClient<Request>, { frames, addedTokens }: Loaded) {
    this.#thread = thread;
    this.frames = frames;
    this.controls = new Controls(addedTokens);
    abandoned.register(this, thread);
  }

  /** The first `limit` ids, without special tokens. Little more of the text is read than they need. */
  async encode(text: string, limit: number, signal: AbortSignal): Promise<Uint32Array> {
    if (text.length <= SHORTEST_STRETCH) return (await this.#ask(text)).subarray(0, limit);
    const ids: number[] = [];
    await this.#scan(text, limit, signal, (stretch) => {
      for (const id of stretch) ids.push(id);
    });
    return new Uint32Array(ids).subarray(0, limit);
  }

  count(text: string, signal: AbortSignal): Promise<number> {
    return this.#scan(text, Infinity, signal, () => {});
  }

  /**
   * For the checkpoint's own text, in which control tokens count. Gives the ids up to the last of those, and the text
   * after it, whose tokens may depend on what follows.
   */
  async encodeOpening(markup: string, signal: AbortSignal): Promise<{ ids: number[]; rest: string }> {
    const parts = this.controls.replace(markup.replaceAll("\0", ""), (_, id) => `\0${id}\0`).split("\0");
    const rest = parts.pop() as string;
    const runs = await Promise.all(parts.map((part, i) => (i % 2 ? [+part] : this.encode(part, Infinity, signal))));
    return { ids: runs.flatMap((run) => [...run]), rest };
  }

  close(): Promise<void> {
    return this.#thread.close();
  }

  async #scan(text: string, limit: number, signal: AbortSignal, take: (ids: Uint32Array) => void): Promise<number> {
    let size = Math.max(SHORTEST_STRETCH, CHARACTERS_PER_TOKEN * limit);
    let count = 0;
    for (let start = 0; start < text.length && count < limit; size *= 2) {
      signal.throwIfAborted();
      const end = endOfStretch(text, start, Math.min(size, LONGEST_STRETCH));
      // Encoding the end of the last stretch again keeps SentencePiece from taking this one for the start of a text.
      const from = Math.max(0, start - CONTEXT);
      const [known, ids] = await Promise.all([this.#ask(text.slice(from, start)), this.#ask(text.slice(from, end))]);
      const fresh = ids.subarray(known.length);
      take(fresh);
      count += fresh.length;
      start = end;
    }
    return count;
  }

  #ask(text: string): Promise<Uint32Array> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ text, resolve, reject });
      if (!this.#busy) queueMicrotask(() => this.#drain());
      this.#busy = true;
    });
  }

  async #drain(): Promise<void> {
    while (this.#queue.length > 0) {
      let characters = 0;
      const last = this.#queue.findIndex(({ text }) => {
        characters += text.length;
        return characters >= BATCH;
      });
      const batch = this.#queue.splice(0, last < 0 ? Infinity : last + 1);
      try {
        const texts = batch.map(({ text }) => text);
        const { ids, lengths } = await this.#thread.call<Encoded>({ type: "encode", texts });
        let end = 0;
        for (const [index, length] of lengths.entries()) {
          end += length;
          batch[index]?.resolve(ids.subarray(end - length, end));
        }
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#busy = false;
  }
}
