/** Reads bits, the high one first. Throws a RangeError past the end. */
export class BitReader {
  readonly #view: DataView;
  position = 0;

  /** `bytes` must go on for four bytes after the last that is needed. */
  constructor(bytes: Uint8Array) {
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** At least the top 25 bits are the next ones. */
  #peek(): number {
    return this.#view.getInt32(this.position >>> 3) << (this.position & 7);
  }

  unsigned(count: number): number {
    if (count === 0) return 0;
    if (count > 24) return this.unsigned(count - 24) * 2 ** 24 + this.unsigned(24);
    const value = this.#peek() >>> (32 - count);
    this.position += count;
    return value;
  }

  signed(count: number): number {
    if (count === 0) return 0;
    if (count > 24) return this.signed(count - 24) * 2 ** 24 + this.unsigned(24);
    const value = this.#peek() >> (32 - count);
    this.position += count;
    return value;
  }

  /** The number of zeros before the next one. */
  unary(): number {
    for (let skipped = 0; ; skipped += 24) {
      const zeros = Math.clz32(this.#peek());
      this.position += Math.min(zeros + 1, 24);
      if (zeros < 24) return skipped + zeros;
    }
  }
}
