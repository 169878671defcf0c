import { createHash, type Hash } from "node:crypto";
import { constants, type FileHandle, open } from "node:fs/promises";
import { hashOf, type ListedFile } from "./listing.js";

const READ_BYTES = 1 << 20;

/**
 * A file being downloaded, with the hash of its first `length` bytes. It is written by position and never truncated,
 * so a second writer (one that was suspended, and lost its lock) only puts the same bytes in the same places.
 */
export class PartialFile {
  length = 0;
  private hash: Hash;

  private constructor(
    private readonly handle: FileHandle,
    private readonly file: ListedFile,
  ) {
    this.hash = this.newHash();
  }

  static async open(path: string, file: ListedFile): Promise<PartialFile> {
    return new PartialFile(await open(path, constants.O_RDWR | constants.O_CREAT), file);
  }

  /** Takes in what an earlier try left. */
  async resume(signal: AbortSignal): Promise<void> {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    for (;;) {
      signal.throwIfAborted();
      const { bytesRead } = await this.handle.read(buffer, 0, READ_BYTES, this.length);
      if (bytesRead === 0) return;
      this.hash.update(buffer.subarray(0, bytesRead));
      this.length += bytesRead;
    }
  }

  rewind(): void {
    this.length = 0;
    this.hash = this.newHash();
  }

  async append(chunk: Uint8Array): Promise<void> {
    for (let done = 0; done < chunk.length; ) {
      done += (await this.handle.write(chunk, done, chunk.length - done, this.length + done)).bytesWritten;
    }
    this.hash.update(chunk);
    this.length += chunk.length;
  }

  /** Whether the content is right. If so it has reached the disk, so that a power cut cannot hollow it out. */
  async finish(): Promise<boolean> {
    if (this.hash.digest("hex") !== hashOf(this.file)) return false;
    await this.handle.datasync();
    return true;
  }

  close(): Promise<void> {
    return this.handle.close();
  }

  private newHash(): Hash {
    return this.file.lfs_sha256 ? createHash("sha256") : createHash("sha1").update(`blob ${this.file.size}\0`);
  }
}
