import type { AudioFile } from "./file.js";
import { findMp3 } from "./formats/mp3-frames.js";
import { skipTags } from "./formats/tags.js";

export type Compressed = "mp3" | "flac" | "ogg" | "webm";
/** A format that is decoded here and where it starts, or another, with its description if it is known. */
export type Format = { kind: "wav" | Compressed; start: number } | { kind: "foreign"; description?: string };

const OWN = { wav: /^(RIFF|RF64|BW64)....WAVE/s, flac: /^fLaC/, ogg: /^OggS/, webm: /^.E\xdf\xa3/s };
const FOREIGN = {
  "an MP4, M4A or QuickTime file": /^....(ftyp|styp|moov|mdat|wide|free)/s,
  "an AVI file": /^RIFF....AVI /s,
  "a rare kind of WAV file": /^(RIFX|riff)/,
  "an AIFF file": /^FORM....AIF/s,
  "a CAF file": /^caff/,
  "an AU file": /^\.snd/,
  "an AMR file": /^#!AMR/,
  "a WMA or WMV file": /^0&\xb2u/,
  "a Flash video": /^FLV/,
  "an MPEG video": /^(\0\0.\xba|(G.{187}){3}|(....G.{187}){3})/s,
  "an AAC stream": /^\xff[\xf0\xf1\xf8\xf9]/,
  "an MPEG Layer II stream": /^\xff[\xf4\xf5\xfc\xfd]/,
};

/** By the content alone. */
export async function sniff(file: AudioFile): Promise<Format> {
  if (file.size === 0) throw file.invalid("is empty. Check that the recording was saved.");
  const start = await skipTags(file, 0);
  if (start >= file.size) throw file.cutOff("it holds nothing but a tag");
  const head = await file.read(start, 65_536);
  const text = head.toString("latin1", 0, 1024);
  for (const kind of ["wav", "flac", "ogg", "webm"] as const) if (OWN[kind].test(text)) return { kind, start };
  // ffmpeg reads what there is of an AVI file without complaint.
  const stated = FOREIGN["an AVI file"].test(text) ? head.readUInt32LE(4) : 0;
  if (stated > file.size && stated < 2 ** 31 - 1)
    throw file.cutOff(`it has ${file.size} of the ${stated} bytes that it states`);
  const description = Object.entries(FOREIGN).find(([, signature]) => signature.test(text))?.[0];
  const offset = description ? undefined : findMp3(head);
  return offset === undefined ? { kind: "foreign", description } : { kind: "mp3", start: start + offset };
}
