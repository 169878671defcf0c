import { convert } from "./convert.js";
import { decodeExternally } from "./external.js";
import { ForeignFormat, type Origin, openFile } from "./file.js";
import { decodeWav } from "./formats/wav.js";
import type { CheckedAudio } from "./input.js";
import { readLive } from "./live.js";
import type { Piece } from "./pcm.js";
import { sniff } from "./sniff.js";
import { decodeOnThread } from "./thread.js";

async function* decodeFile(origin: Origin, signal: AbortSignal): AsyncGenerator<Piece, void> {
  const file = await openFile(origin);
  const external = (description?: string) => convert(decodeExternally(file, origin, description, signal));
  let heard = false;
  async function* noting(pieces: AsyncIterable<Piece>) {
    for await (const piece of pieces) {
      heard ||= piece.samples.length > 0;
      yield piece;
    }
  }
  try {
    const format = await sniff(file);
    if (format.kind === "foreign") yield* noting(external(format.description));
    else if (format.kind === "wav") yield* noting(convert(decodeWav(file, format.start)));
    else yield* noting(decodeOnThread(file, format.kind, format.start, signal));
  } catch (error) {
    if (!(error instanceof ForeignFormat)) throw error;
    if (heard) throw file.invalid(`turns into ${error.message}. Convert its parts one by one.`);
    yield* noting(external(error.message));
  } finally {
    await file.close();
  }
  if (!heard) throw file.invalid("has a header but no samples. Check that the recording was saved.");
}

/** Pieces may be empty. */
export function decode(audio: CheckedAudio, signal: AbortSignal): AsyncIterable<Piece> {
  if (audio.live) return convert(readLive(audio, signal));
  return "origin" in audio ? decodeFile(audio.origin, signal) : convert([audio]);
}
