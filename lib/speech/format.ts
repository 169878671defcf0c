import { type Check, invalid, listOf, number, oneOf, record, string } from "../checks.js";
import type { Segment, Transcript } from "./transcript.js";

export const TRANSCRIPT_FORMATS = ["txt", "srt", "vtt", "tsv", "json"] as const;
export type TranscriptFormat = (typeof TRANSCRIPT_FORMATS)[number];

const seconds = number(0, 1e9);
const MAX_ITEMS = 10_000_000;

function checkTimedText(value: unknown, name: string): Segment {
  const given = record(value, name);
  const [start, end] = [seconds(given.start, `${name}.start`), seconds(given.end, `${name}.end`)];
  if (end < start) throw invalid(`${name}.end`, `at least its start, ${start}`, end);
  return { start, end, text: string(given.text, `${name}.text`) };
}

const word = (value: unknown, name: string) => ({
  ...checkTimedText(value, name),
  probability: number(0, 1)(record(value, name).probability, `${name}.probability`),
});

const segment: Check<Segment> = (value, name) => {
  const { words } = record(value, name);
  const timed = checkTimedText(value, name);
  return words === undefined ? timed : { ...timed, words: listOf(word, MAX_ITEMS)(words, `${name}.words`) };
};

function checkTranscript(value: unknown): Transcript {
  const given = record(value, "transcript");
  return {
    text: string(given.text, "transcript.text"),
    language: string(given.language, "transcript.language"),
    duration: seconds(given.duration, "transcript.duration"),
    segments: listOf(segment, MAX_ITEMS)(given.segments, "transcript.segments"),
  };
}

const millisecondsOf = (time: number) => Math.round(time * 1000);

export function formatClock(time: number, decimalMark: string): string {
  const total = millisecondsOf(time);
  const hours = String(Math.floor(total / 3_600_000)).padStart(2, "0");
  return hours + new Date(total).toISOString().slice(13, 23).replace(".", decimalMark);
}

/** Puts an invisible word joiner inside markup for which a format has no escape. */
const defuse = (text: string, markup: RegExp) => text.replace(markup, "$&\u2060");

/** Players built on ffmpeg read these as a line break or a space, in either format. */
const ASS_ESCAPE = /\\(?=[Nnh])/g;

function escapeSrt(text: string): string {
  return defuse(text, /[>}]/.test(text) ? /[<{\\]|--(?=>)/g : ASS_ESCAPE);
}

function escapeVtt(text: string): string {
  return defuse(text, ASS_ESCAPE).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

const timesOf = ({ start, end }: Segment, mark: string) => `${formatClock(start, mark)} --> ${formatClock(end, mark)}`;

const LAYOUTS: Record<
  Exclude<TranscriptFormat, "json">,
  { head: string; entry(cue: Segment, index: number): string }
> = {
  txt: { head: "", entry: (cue) => `${cue.text}\n` },
  srt: { head: "", entry: (cue, index) => `${index + 1}\n${timesOf(cue, ",")}\n${escapeSrt(cue.text)}\n\n` },
  vtt: { head: "WEBVTT\n\n", entry: (cue) => `${timesOf(cue, ".")}\n${escapeVtt(cue.text)}\n\n` },
  tsv: {
    head: "start\tend\ttext\n",
    entry: (cue) => `${millisecondsOf(cue.start)}\t${millisecondsOf(cue.end)}\t${cue.text}\n`,
  },
};

/** The content of a file. Except in JSON, each segment's text is put on one line, and segments without text are left out. */
export function formatTranscript(transcript: Transcript, format: TranscriptFormat): string {
  const checked = checkTranscript(transcript);
  const chosen = oneOf(...TRANSCRIPT_FORMATS)(format, "format");
  if (chosen === "json") return `${JSON.stringify(checked, null, 2)}\n`;
  const { head, entry } = LAYOUTS[chosen];
  const cues = checked.segments.map((cue) => ({
    ...cue,
    text: cue.text.replace(/[\p{Cc}\u2028\u2029]+/gu, " ").trim(),
  }));
  return (
    head +
    cues
      .filter((cue) => cue.text)
      .map(entry)
      .join("")
  );
}
