import { type FileHandle, open } from "node:fs/promises";
import { InferenceError, messageOf } from "../errors.js";
import { Chain, checkHeader, type Draw, formatHeader, MAX_HEADER_BYTES } from "./checkpoint-format.js";

const SAVE_MS = 200;

/** The calls of this thread that hold a file. One that was aborted has rejected already, but may still be saving. */
const holders = new Map<string, { signal: AbortSignal; done: Promise<unknown> }>();

function ioFailure(path: string, cause: unknown): InferenceError {
  if (cause instanceof InferenceError) return cause;
  const advice = "Check its folder, permissions and disk space, then repeat the call.";
  return new InferenceError("IO_FAILED", `Cannot use the checkpoint ${path} (${messageOf(cause)}). ${advice}`, {
    cause,
  });
}

/** The progress of one generation, in a file. */
export class Checkpoint {
  readonly #failure = new AbortController();
  #unsaved: Draw[] = [];
  #timer: NodeJS.Timeout | undefined;
  #saving = Promise.resolve();

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    private readonly chain: Chain,
    readonly seed: number,
    /** What earlier runs drew. */
    readonly draws: Draw[],
  ) {}

  /** Opens or creates the file for `work`, and saves what is left however that ends. A new file gets `seed`. */
  static async use<T>(
    { path, identity, seed }: { path: string; identity: string; seed: number },
    signal: AbortSignal,
    work: (checkpoint: Checkpoint) => Promise<T>,
  ): Promise<T> {
    for (let holder = holders.get(path); holder; holder = holders.get(path)) {
      if (!holder.signal.aborted) {
        throw new InferenceError("INVALID_ARGUMENT", `Another call is writing ${path}. Give each its own checkpoint.`);
      }
      await holder.done;
    }
    signal.throwIfAborted();
    const result = Checkpoint.#open(path, identity, seed)
      .then((checkpoint) => work(checkpoint).finally(() => checkpoint.#close()))
      .finally(() => holders.delete(path));
    holders.set(path, { signal, done: result.catch(() => {}) });
    return result;
  }

  static async #open(path: string, identity: string, newSeed: number): Promise<Checkpoint> {
    let file: FileHandle | undefined;
    try {
      file = await open(path, "a+", 0o600);
      const stats = await file.stat();
      if (!stats.isFile()) throw new Error("it is not a regular file");
      if (stats.size === 0) {
        // Some file systems have no modes.
        await file.chmod(0o600).catch(() => {});
        await file.appendFile(`${formatHeader(identity, newSeed)}\n`);
        await file.datasync();
      }
      const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_HEADER_BYTES), 0, MAX_HEADER_BYTES, 0);
      const [header = ""] = buffer.toString("utf8", 0, bytesRead).split(/\r?\n/);
      const seed = checkHeader(header, identity, path);
      const chain = new Chain(header);
      const draws: Draw[] = [];
      for await (const line of file.readLines({ start: header.length, autoClose: false })) {
        for (const draw of chain.read(line)) draws.push(draw);
      }
      return new Checkpoint(path, file, chain, seed, draws);
    } catch (cause) {
      await file?.close();
      throw ioFailure(path, cause);
    }
  }

  /** Aborts, with IO_FAILED, when a save has failed. */
  get failure(): AbortSignal {
    return this.#failure.signal;
  }

  add(draw: Draw): void {
    this.#unsaved.push(draw);
    this.#timer ??= setTimeout(() => this.#save(), SAVE_MS);
  }

  #save(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#saving = this.#saving
      .then(async () => {
        if (this.#unsaved.length === 0 || this.failure.aborted) return;
        // The line break comes first, to close a line that was torn.
        await this.file.appendFile(`\n${this.chain.write(this.#unsaved.splice(0))}`);
        await this.file.datasync();
      })
      .catch((cause) => this.#failure.abort(ioFailure(this.path, cause)));
    return this.#saving;
  }

  async #close(): Promise<void> {
    await this.#save();
    await this.file.close().catch((cause) => this.#failure.abort(ioFailure(this.path, cause)));
    this.failure.throwIfAborted();
  }
}
