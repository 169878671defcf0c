import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InferenceError, messageOf } from "../errors.js";
import type { AudioFile } from "./file.js";

const COPY_BYTES = 1024 * 1024;

export function diskFailure(cause: unknown): never {
  if (cause instanceof InferenceError) throw cause;
  const advice = "Check the space in the temporary folder, or set TMPDIR.";
  throw new InferenceError("IO_FAILED", `Cannot hand the file to its decoder: ${messageOf(cause)}. ${advice}`, {
    cause,
  });
}

/** A private temporary folder, made when it is first needed. */
export class Scratch {
  #folder: string | undefined;

  async path(name: string): Promise<string> {
    this.#folder ??= await mkdtemp(join(tmpdir(), "mlx-inference-")).catch(diskFailure);
    return join(this.#folder, name);
  }

  /** Not a pipe, because an MP4 file's index may come last. */
  async copy(file: AudioFile, signal: AbortSignal): Promise<string> {
    async function* blocks() {
      for (let at = 0; at < file.size; at += COPY_BYTES) yield await file.read(at, COPY_BYTES);
    }
    const path = await this.path("input");
    await writeFile(path, blocks(), { signal }).catch(diskFailure);
    return path;
  }

  /** Files that are open stay readable, and nothing is left if the process dies. */
  async remove(): Promise<void> {
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true }).catch(diskFailure);
    this.#folder = undefined;
  }
}
