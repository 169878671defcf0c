import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { formatTranscript, type Segment, type Transcript } from "../../lib/index.js";
import { needs } from "../audio/support.js";
import { failure, seeded } from "../support.js";

const transcriptOf = (segments: Segment[]): Transcript => ({ text: "", language: "en", duration: 4e5, segments });
const words = [{ start: 0, end: 1.5, text: " Hello.", probability: 0.5 }];
const sample = transcriptOf([
  { start: 0, end: 1.5, text: " Hello.", words },
  { start: 2, end: 3, text: " " },
  { start: 3599.9996, end: 360_061.007, text: "a\tb\r\n\r\nc" },
]);

test.each([
  ["txt", "Hello.\na b c\n"],
  ["tsv", "start\tend\ttext\n0\t1500\tHello.\n3600000\t360061007\ta b c\n"],
  ["srt", "1\n00:00:00,000 --> 00:00:01,500\nHello.\n\n2\n01:00:00,000 --> 100:01:01,007\na b c\n\n"],
  ["vtt", "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nHello.\n\n01:00:00.000 --> 100:01:01.007\na b c\n\n"],
] as const)("%s", (format, expected) => {
  expect(formatTranscript(sample, format)).toBe(expected);
});

test("json gives the transcript back", () => {
  expect(JSON.parse(formatTranscript(sample, "json"))).toEqual(sample);
});

test.each([
  [sample, "ass", "format"],
  [null, "srt", "transcript"],
  [{ ...sample, segments: undefined }, "txt", "transcript.segments"],
  [transcriptOf([{ start: NaN, end: 1, text: "" }]), "srt", "segments[0].start"],
  [transcriptOf([{ start: 2, end: 1, text: "" }]), "vtt", "segments[0].end"],
  [transcriptOf([{ start: 0, end: 1, text: "", words: [{}] as never }]), "json", "words[0].start"],
])("bad input %# is named", (transcript, format, name) => {
  const call = () => formatTranscript(transcript as never, format as never);
  expect(call).toThrow(expect.objectContaining(failure("INVALID_ARGUMENT", name)));
});

describe("ffmpeg reads back every cue, with its times and its text", () => {
  needs("ffmpeg");
  const PIECES = [
    "<i>",
    "</b>",
    "< u >",
    "<",
    ">",
    "&",
    "&amp;",
    "{\\an8}",
    "{y:i}",
    "\\N",
    "\\h",
    "-->",
    "\n\n",
    "é日",
  ];
  const random = seeded(1);
  const texts = ["42", "00:00:01,000 --> 00:00:02,000", "NOTE this", "WEBVTT", "7"];
  while (texts.length < 200) texts.push(`a${random.text([...PIECES, " ", "x"], 4)}z`);
  const segments = texts.map((text, i) => ({ start: 61.25 * i, end: 61.25 * i + 2, text }));

  test.each(["srt", "vtt"] as const)("%s", (format) => {
    const input = formatTranscript(transcriptOf(segments), format);
    const args = ["-v", "error", "-f", format === "srt" ? "srt" : "webvtt", "-i", "-", "-f", "ass", "-"];
    const lines = execFileSync("ffmpeg", args, { input, encoding: "utf8" }).matchAll(
      /^Dialogue: 0,(.*?),(.*?),(?:.*?,){6}(.*)/gm,
    );
    const secondsOf = (clock = "") => clock.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
    // Takes out what ASS reads as a style or a space, and undoes its escapes.
    const shown = (ass = "") => ass.replace(/\\([{}])|\{\\[^}]*\}|\{\}|\\[Nh]/g, "$1").replaceAll("\u2060", "");
    const cues = [...lines].map(([, start, end, text]) => ({
      start: secondsOf(start),
      end: secondsOf(end),
      text: shown(text),
    }));
    expect(cues).toEqual(segments.map((cue) => ({ ...cue, text: cue.text.replace(/\n+/g, " ") })));
  });
});
