// The alignment gives every moment to some token, so a pause lands in the word or the mark beside it. The limits that
// take it out again are openai-whisper's.

import type { Alignment } from "../../addon/speech.js";
import { POSITIONS_PER_SECOND } from "../samples.js";
import type { Segment, Word } from "../transcript.js";
import { attachPunctuation, type Unit } from "./words.js";

const SENTENCE_END = /^[.。!！?？]$/;
const MAX_TYPICAL_SECONDS = 0.7;
/** A word that passes its segment's timestamp by more than this is taken to hold a pause. */
const SLACK_SECONDS = 0.5;

const lengthOf = ({ start, end }: Word) => end - start;

function typicalLength(words: Word[]): number {
  const lengths = words.map(lengthOf).filter((length) => length > 0);
  lengths.sort((a, b) => a - b);
  const [low = 0, high = 0] = [lengths[(lengths.length - 1) >> 1], lengths[lengths.length >> 1]];
  return Math.min(MAX_TYPICAL_SECONDS, (low + high) / 2);
}

function trimAroundSentenceEnds(words: Word[], longest: number): void {
  for (const [i, word] of words.entries()) {
    if (i === 0 || lengthOf(word) <= longest) continue;
    if (SENTENCE_END.test(word.text)) word.end = word.start + longest;
    else if (SENTENCE_END.test((words[i - 1] as Word).text)) word.start = word.end - longest;
  }
}

function trimAfterPause(first: Word, second: Word | undefined, longest: number): void {
  if (lengthOf(first) <= longest && !(second && second.end - first.start > 2 * longest)) return;
  if (second && lengthOf(second) > longest) first.end = second.start = Math.max(second.end / 2, second.end - longest);
  first.start = Math.max(0, first.end - longest);
}

function fitToWords<S extends Segment>(segment: S, words: Word[], typical: number, lastSpeech: number): S {
  const [first, last] = [words[0], words.at(-1)];
  if (!first || !last) return { ...segment, words };
  if (first.end - lastSpeech > 4 * typical) trimAfterPause(first, words[1], 2 * typical);
  let { start, end } = segment;
  if (start < first.end && first.start < start - SLACK_SECONDS)
    first.start = Math.max(0, Math.min(first.end - typical, start));
  start = first.start;
  if (end > last.start && last.end > end + SLACK_SECONDS) last.end = Math.max(last.start + typical, end);
  end = last.end;
  return { ...segment, start, end, words };
}

/**
 * Gives each segment its words, and moves its ends to theirs. `units` has a list for each segment, `offset` is where the
 * aligned window starts, and `lastSpeech` where the word before it ended.
 */
export function timeWords<S extends Segment>(
  segments: S[],
  units: Unit[][],
  { starts, probabilities }: Alignment,
  { offset, lastSpeech }: { offset: number; lastSpeech: number },
): S[] {
  const timeAt = (token: number) => offset + (starts[token] as number) / POSITIONS_PER_SECOND;
  let next = 0;
  const timeUnit = ({ text, tokenCount }: Unit): Word => {
    const from = next;
    next += tokenCount;
    const probability = probabilities.subarray(from, next).reduce((sum, p) => sum + p, 0) / tokenCount;
    return { start: timeAt(from), end: timeAt(next), text, probability };
  };
  const timed = units.map((own) => own.map(timeUnit));
  const typical = typicalLength(timed.flat());
  trimAroundSentenceEnds(timed.flat(), 2 * typical);
  return segments.map((segment, i) => {
    const fitted = fitToWords(segment, attachPunctuation(timed[i] as Word[]), typical, lastSpeech);
    lastSpeech = fitted.end;
    return fitted;
  });
}
