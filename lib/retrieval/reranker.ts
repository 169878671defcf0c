import { abortable } from "../abort.js";
import { checkOptions, integer, nonEmptyString, string } from "../checks.js";
import { resolveSource, type Source } from "../hub/index.js";
import { checkLoadOptions, type LoadOptions } from "../model/load-options.js";
import type { Resource } from "../model/resource.js";
import { requireAddon } from "../native.js";
import type { Encoder, EncoderInfo } from "./encoder.js";
import { enclose, sizeOf } from "./frame.js";
import { beyond, broken, readLayout } from "./layout.js";
import { loadEncoder } from "./load.js";
import { copyTexts, type InputOptions, inputRules } from "./options.js";
import { chooseHead, type Pairing, readPairing } from "./pairs.js";

export interface RerankOptions extends InputOptions {
  /** Return only so many of the best. Default: all. */
  topK?: number | undefined;
  /** Qwen3-Reranker only: what makes a document a match. Default: that it answers a web search. */
  instruction?: string | undefined;
}

export interface Ranked {
  /** In `documents`. */
  index: number;
  /** From 0 to 1. */
  score: number;
}

/** Calls may overlap freely: they share batches, and take turns. */
export interface Reranker extends Resource {
  readonly info: EncoderInfo;
  /** Of a query and one document together, with the tokens around them. */
  readonly maxTokens: number;
  /** Best first, and equals in their order. At most 100,000 documents. */
  rerank(query: string, documents: readonly string[], options?: RerankOptions): Promise<Ranked[]>;
}

const MAX_DOCUMENTS = 100_000;
/** Two texts that both overflow are read up to this many times the room, to see which is longer. */
const FARTHEST = 4;
const rules = { topK: integer(0, Number.MAX_SAFE_INTEGER), instruction: nonEmptyString, ...inputRules };

class LoadedReranker implements Reranker {
  readonly info: EncoderInfo;
  readonly maxTokens: number;
  readonly #encoder: Encoder;
  readonly #pairing: Pairing;

  constructor(encoder: Encoder, pairing: Pairing, maxTokens: number) {
    this.info = encoder.info;
    this.maxTokens = maxTokens;
    this.#encoder = encoder;
    this.#pairing = pairing;
  }

  async rerank(query: string, documents: readonly string[], options?: RerankOptions): Promise<Ranked[]> {
    const { topK, instruction, overflow, signal } = checkOptions(options, rules, "rerank");
    const lead = this.#pairing.lead(string(query, "query"), instruction);
    const texts = copyTexts(documents, "documents", MAX_DOCUMENTS);
    const odds = await this.#encoder.call(signal, (signal) => this.#logOdds(lead, texts, overflow, signal));
    const oddsOf = (index: number) => odds[index] as number;
    const order = [...texts.keys()].sort((a, b) => oddsOf(b) - oddsOf(a)).slice(0, topK);
    return order.map((index) => ({ index, score: 1 / (1 + Math.exp(-oddsOf(index))) }));
  }

  dispose(): Promise<void> {
    return this.#encoder.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  async #logOdds(lead: string, texts: string[], overflow: InputOptions["overflow"], signal: AbortSignal) {
    const encoder = this.#encoder;
    const { frame, gap, share } = this.#pairing;
    const room = this.maxTokens - sizeOf(frame);
    const first = await encoder.admit(lead.length, signal, () =>
      encoder.tokenizer.encode(lead, FARTHEST * room, signal),
    );
    const odds = new Float64Array(texts.length);
    const prepare = async (text: string, index: number, signal: AbortSignal) => {
      const second = await encoder.tokenizer.encode(gap + text, Math.max(room + 1, first.length), signal);
      if (first.length + second.length > room) {
        encoder.overflow(`The query with documents[${index}]`, this.maxTokens, overflow);
      }
      const kept = share(first.length, second.length, room);
      return enclose(frame, first.subarray(0, kept), second.subarray(0, room - kept));
    };
    const take = ([logit = 0, second]: Float32Array, index: number) => {
      odds[index] = second === undefined ? logit : second - logit;
    };
    await encoder.run({ texts, extra: lead.length + sizeOf(frame), skipped: 0, prepare, take }, signal);
    return odds;
  }
}

/** Loads a cross-encoder or Qwen3-Reranker from a folder or from Hugging Face, downloading it first if need be. */
export async function loadReranker(source: Source, options?: LoadOptions): Promise<Reranker> {
  const checked = checkLoadOptions(options, "loadReranker");
  return abortable([checked.signal], async (signal) => {
    requireAddon();
    const layout = await readLayout(await resolveSource(source, { ...checked, signal }));
    return loadEncoder(layout, checked, signal, {
      head: await chooseHead(layout, signal),
      async build(encoder) {
        const { dimensions } = encoder.native;
        if (dimensions > 2) throw beyond(layout.folder, `${dimensions} labels in place of one score`);
        const pairing = await readPairing(layout, encoder.tokenizer, signal);
        const maxTokens = Math.min(layout.maxTokens, encoder.native.maxTokens);
        if (sizeOf(pairing.frame) >= maxTokens)
          throw broken(layout.folder, `leaves a pair none of its ${maxTokens} tokens`);
        return new LoadedReranker(encoder, pairing, maxTokens);
      },
    });
  });
}
