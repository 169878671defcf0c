// The tokenizer's thread. The library is not taught the control tokens, so their spellings in a text stay text.

import type { Tokenizer } from "tokenizers";
import { wellFormed } from "../text/controls.js";
import { loadLibrary } from "../text/encoder.js";
import { membersOf } from "../text/json-bytes.js";
import { type AddedToken, damaged, readBytes, readTokenizerFiles } from "../text/tokenizer-files.js";
import { serve } from "../text/worker-server.js";
import { type Frames, framesOf } from "./frame.js";

export type Request = { type: "load"; folder: string; lowerCase: boolean } | { type: "encode"; texts: string[] };
export type Loaded = { frames: Frames; addedTokens: (AddedToken & { id: number })[] };
/** The texts' ids, one after another. */
export type Encoded = { ids: Uint32Array; lengths: number[] };

let path: string;
let tokenizer: Tokenizer;
/** For the ids that the library gives and the model must not get. */
const replacements = new Map<number, number[]>();

function teach(addedTokens: Loaded["addedTokens"], unknown: number | null): void {
  const { AddedToken } = loadLibrary();
  const spell = (character: string) => tokenizer.tokenToId(character) ?? unknown ?? [];
  // A Unigram vocabulary holds its control tokens as ordinary pieces too.
  for (const { content } of addedTokens.filter(({ special }) => special)) {
    const id = tokenizer.tokenToId(content);
    if (id !== null && id !== unknown) replacements.set(id, [...content].flatMap(spell));
  }
  const ordinary = addedTokens.filter(({ special }) => !special);
  // The library numbers new tokens from the count of the old ones.
  const count = tokenizer.getVocabSize(false);
  if (count === 0) throw new Error("its vocabulary is empty");
  if (ordinary.some((_, i) => tokenizer.idToToken(count + i) !== null)) throw new Error("its ids have gaps");
  tokenizer.addAddedTokens(
    ordinary.map(({ content, lstrip, rstrip, normalized, single_word }) => {
      const options = { leftStrip: !!lstrip, rightStrip: !!rstrip, normalized: !!normalized };
      return new AddedToken(content, false, { ...options, singleWord: !!single_word });
    }),
  );
  for (const { content, id } of ordinary) replacements.set(tokenizer.tokenToId(content) as number, [id]);
}

async function load(folder: string, lowerCase: boolean): Promise<Loaded> {
  const { Tokenizer, lowercase, sequenceNormalizer } = loadLibrary();
  const { core, unknown, ...files } = await readTokenizerFiles(folder);
  path = files.path;
  const json = await readBytes(path);
  try {
    tokenizer = Tokenizer.fromString(core);
    const normalizer = tokenizer.getNormalizer();
    if (lowerCase) tokenizer.setNormalizer(sequenceNormalizer([lowercase(), ...(normalizer ? [normalizer] : [])]));
    const addedTokens = files.addedTokens.flatMap((token) => {
      const id = token.id ?? tokenizer.tokenToId(token.content);
      return id === null ? [] : [{ ...token, id }];
    });
    teach(addedTokens, typeof unknown === "string" ? tokenizer.tokenToId(unknown) : unknown);
    return { addedTokens, frames: framesOf(JSON.parse(String(membersOf(json).get("post_processor") ?? null))) };
  } catch (cause) {
    throw damaged(path, cause);
  }
}

async function encode(texts: string[]): Promise<Encoded> {
  const encodings = await tokenizer.encodeBatch(texts.map(wellFormed), { addSpecialTokens: false }).catch((cause) => {
    throw damaged(path, cause);
  });
  const ids: number[] = [];
  const lengths = encodings.map((encoding) => {
    const start = ids.length;
    for (const id of encoding.getIds()) {
      const replacement = replacements.get(id);
      if (replacement) ids.push(...replacement);
      else ids.push(id);
    }
    return ids.length - start;
  });
  return { ids: new Uint32Array(ids), lengths };
}

serve<Request>((request) =>
  request.type === "load" ? load(request.folder, request.lowerCase) : encode(request.texts),
);
