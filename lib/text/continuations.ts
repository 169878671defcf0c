import { wellFormed } from "./controls.js";
import type { Encoder, Pieces } from "./encoder.js";

/** In characters: how much of the prompt is encoded again with each continuation, at least. */
const TAIL = 256;

export interface Continued {
  prompt: Uint32Array;
  continuations: Uint32Array[];
}

/** Each text's tokens after `prompt`, in which only spellings that are not hidden count as control tokens. */
export async function* tokensAfter(
  encoder: Encoder,
  prompt: string,
  texts: readonly string[],
  limit: number,
): Pieces<Uint32Array[]> {
  const tail = prompt.slice(Math.max(0, prompt.lastIndexOf(" ", prompt.length - TAIL)));
  // A text may merge with the prompt's last token. Then it follows a newline, as SentencePiece would add a space to
  // the start of a text, or else stands alone.
  const contexts: [string, Uint32Array][] = [];
  for (const context of [tail, "\n", ""]) contexts.push([context, yield* encoder.encode(context, Infinity)]);
  const all: Uint32Array[] = [];
  for (const text of texts) {
    const hidden = encoder.controls.hideEdges(wellFormed(text));
    for (const [context, before] of contexts) {
      const ids = yield* encoder.encode(context + hidden, limit);
      yield;
      if (before.some((id, i) => ids[i] !== id)) continue;
      all.push(ids.slice(before.length));
      break;
    }
  }
  return all;
}
