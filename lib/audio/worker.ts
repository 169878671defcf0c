import { once } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { type ErrorCode, InferenceError } from "../errors.js";
import { convert } from "./convert.js";
import { AudioFile, ForeignFormat } from "./file.js";
import { decodeFlac } from "./formats/flac.js";
import { decodeMp3 } from "./formats/mp3.js";
import { decodeOgg } from "./formats/ogg.js";
import { decodeWebm } from "./formats/webm.js";
import { joinSamples, type Piece, SAMPLE_RATE } from "./pcm.js";
import type { Compressed } from "./sniff.js";

export interface Job {
  name: string;
  size: number;
  kind: Compressed;
  start: number;
}
/** The thread sends one, and waits for the answer: the bytes for a read, and leave to go on for a piece. */
export type Report =
  | { type: "read"; start: number; length: number }
  | ({ type: "piece" } & Piece)
  | { type: "end" }
  | { type: "foreign"; description: string }
  | { type: "error"; code: ErrorCode; message: string };

const DECODERS = { mp3: decodeMp3, flac: decodeFlac, ogg: decodeOgg, webm: decodeWebm };
const port = parentPort as MessagePort;

async function ask(report: Report, transfer: ArrayBuffer[] = []): Promise<Uint8Array> {
  port.postMessage(report, transfer);
  return (await once(port, "message"))[0];
}

async function run({ name, size, kind, start }: Job): Promise<Report> {
  const file = new AudioFile(name, size, (start, length) => ask({ type: "read", start, length }));
  const parts: Float32Array[] = [];
  let length = 0;
  let totalSeconds = 0;
  const send = () => {
    const samples = joinSamples(parts.splice(0));
    length = 0;
    return ask({ type: "piece", samples, totalSeconds }, [samples.buffer]);
  };
  try {
    for await (const piece of convert(DECODERS[kind](file, start))) {
      if (piece.samples.length > 0) parts.push(piece.samples);
      length += piece.samples.length;
      totalSeconds = piece.totalSeconds;
      if (length >= SAMPLE_RATE) await send();
    }
    await send();
    return { type: "end" };
  } catch (error) {
    if (error instanceof ForeignFormat) return { type: "foreign", description: error.message };
    if (error instanceof InferenceError) return { type: "error", code: error.code, message: error.message };
    throw error;
  }
}

void run(workerData).then(ask);
