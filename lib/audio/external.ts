import { open } from "node:fs/promises";
import { InferenceError } from "../errors.js";
import { findProgram } from "../find-program.js";
import { decodeWithFfmpeg } from "./ffmpeg.js";
import { AudioFile, type Origin, openFile } from "./file.js";
import { decodeWav } from "./formats/wav.js";
import { type Decoded, SAMPLE_RATE } from "./pcm.js";
import { runProgram } from "./program.js";
import { diskFailure, Scratch } from "./scratch.js";

export const INSTALL = "Install ffmpeg (apt install ffmpeg, or brew install ffmpeg) and have it on PATH";

async function afconvert(program: string, input: string, output: string, file: AudioFile, signal: AbortSignal) {
  let reason = "it gave no reason";
  const onLog = (line: string) => {
    reason = line.trim() || reason;
  };
  const run = runProgram(program, ["-f", "WAVE", "-d", `LEI16@${SAMPLE_RATE}`, input, output], { signal, onLog });
  let step = await run.next();
  while (!step.done) step = await run.next();
  if (!step.value) throw file.invalid(`is damaged, or in a format that afconvert lacks (${reason}). ${INSTALL}.`);
}

/** Through ffmpeg, or else macOS's afconvert. `description` is the format's, if it was recognised. */
export async function* decodeExternally(
  file: AudioFile,
  origin: Origin,
  description: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<Decoded> {
  const ffmpeg = await findProgram("ffmpeg");
  const program = ffmpeg ?? (await findProgram("afconvert"));
  if (!program) {
    if (!description) throw file.unrecognised(`If it is in a rare format: ${INSTALL}.`);
    const advice = `${INSTALL}, or convert the file to WAV, MP3, FLAC or Opus.`;
    throw new InferenceError("UNSUPPORTED", `${file.name} is ${description}, which needs another program. ${advice}`);
  }
  const scratch = new Scratch();
  let opened: { close(): Promise<void> } | undefined;
  try {
    const input = "path" in origin ? origin.path : await scratch.copy(file, signal);
    if (ffmpeg) {
      const handle = await open(input).catch(diskFailure);
      opened = handle;
      await scratch.remove();
      yield* decodeWithFfmpeg(ffmpeg, handle.fd, file, description !== undefined, signal);
    } else {
      const path = await scratch.path("output.wav");
      await afconvert(program, input, path, file, signal);
      const wav = await openFile({ path });
      opened = wav;
      await scratch.remove();
      yield* decodeWav(new AudioFile(file.name, wav.size, wav.fetch), 0);
    }
  } finally {
    await opened?.close();
    await scratch.remove();
  }
}
