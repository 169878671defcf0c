import { isUtf8 } from "node:buffer";
import type { Word } from "../transcript.js";
import type { Vocabulary } from "./vocabulary.js";

/** A word or a mark of punctuation. */
export interface Unit {
  text: string;
  tokenCount: number;
}

const ASCII_MARK = /^\s*[!-/:-@[-`{-~]?\s*$/;
const OPENING = /^ ["'“¿([{-]$/;
const CLOSING = /^["'.。,，!！?？:：”)\]}、]$/;

/** Groups tokens into whole characters and, in a language with spaces, those into words. Punctuation stands alone. */
export function splitUnits(tokens: number[], vocabulary: Pick<Vocabulary, "bytesOf">, spaced: boolean): Unit[] {
  const units: Unit[] = [];
  const continues = (token: number | undefined) =>
    token !== undefined && (vocabulary.bytesOf(token)[0] ?? 0) >> 6 === 2;
  let pending: Uint8Array[] = [];
  for (const [i, token] of tokens.entries()) {
    pending.push(vocabulary.bytesOf(token));
    const bytes = Buffer.concat(pending);
    if (!isUtf8(bytes) && continues(tokens[i + 1])) continue;
    const unit = { text: bytes.toString(), tokenCount: pending.length };
    pending = [];
    const last = units.at(-1);
    if (last && spaced && !unit.text.startsWith(" ") && !ASCII_MARK.test(unit.text)) {
      last.text += unit.text;
      last.tokenCount += unit.tokenCount;
    } else {
      units.push(unit);
    }
  }
  return units;
}

/** Joins opening marks to the word after them, and closing marks to the word before. The word keeps its own times. */
export function attachPunctuation(units: Word[]): Word[] {
  const words: Word[] = [];
  let opening = "";
  for (const [i, unit] of units.entries()) {
    const last = words.at(-1);
    if ((unit.text === " " || OPENING.test(unit.text)) && i + 1 < units.length) {
      opening += unit.text;
    } else if (last && !opening && CLOSING.test(unit.text)) {
      last.text += unit.text;
    } else {
      words.push({ ...unit, text: opening + unit.text });
      opening = "";
    }
  }
  return words;
}
