import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { onAbort } from "../abort.js";
import { InferenceError, messageOf } from "../errors.js";

const MAX_LINE = 1_000;

export interface Run {
  signal: AbortSignal;
  /** A descriptor that the program gets as its number 3. */
  input?: number;
  onLog(line: string): void;
}

/** Yields what the program writes, and returns whether it succeeded. Leaving early kills it. */
export async function* runProgram(path: string, args: string[], run: Run): AsyncGenerator<Buffer, boolean> {
  const failure = (cause: unknown) =>
    new InferenceError("IO_FAILED", `Cannot run ${path}: ${messageOf(cause)}`, { cause });
  run.signal.throwIfAborted();
  let child: ChildProcess;
  try {
    // FFREPORT would make ffmpeg write a file, and the colours would get into its log.
    const env = { ...process.env, FFREPORT: undefined, AV_LOG_FORCE_NOCOLOR: "1" };
    child = spawn(path, args, { stdio: ["ignore", "pipe", "pipe", run.input ?? "ignore"], env });
  } catch (cause) {
    throw failure(cause);
  }
  const ended = new Promise<number | string | Error>((resolve) => {
    child.on("error", resolve).on("close", (code, signal) => resolve(code ?? (signal as string)));
  });
  if (child.pid === undefined) throw failure(await ended);
  const [stdout, stderr] = [child.stdout as Socket, child.stderr as Socket];
  let unfinished = "";
  stderr.setEncoding("utf8").on("data", (text: string) => {
    const lines = (unfinished + text).split("\n").map((line) => line.slice(0, MAX_LINE));
    unfinished = lines.pop() as string;
    for (const line of lines) run.onLog(line);
  });
  const stop = () => {
    child.kill("SIGKILL");
    stdout.destroy();
    stderr.destroy();
  };
  const release = onAbort(run.signal, stop);
  try {
    for await (const bytes of stdout) {
      for (const handle of [child, stdout, stderr]) handle.unref();
      yield bytes;
      for (const handle of [child, stdout, stderr]) handle.ref();
    }
    const outcome = await ended;
    if (typeof outcome !== "number")
      throw failure(typeof outcome === "string" ? `it was ended by ${outcome}` : outcome);
    if (unfinished) run.onLog(unfinished);
    return outcome === 0;
  } finally {
    release();
    stop();
    child.ref();
    await ended;
  }
}
