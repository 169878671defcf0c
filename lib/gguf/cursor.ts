import { damaged } from "./errors.js";

export const STRING = 8;
const BOOLEAN = 7;

/** The width and the reader of each fixed-size type of value, by its number in the format. */
const SCALARS: Record<number, [width: number, read: (bytes: Buffer, at: number) => number]> = {
  0: [1, (bytes, at) => bytes.readUInt8(at)],
  1: [1, (bytes, at) => bytes.readInt8(at)],
  2: [2, (bytes, at) => bytes.readUInt16LE(at)],
  3: [2, (bytes, at) => bytes.readInt16LE(at)],
  4: [4, (bytes, at) => bytes.readUInt32LE(at)],
  5: [4, (bytes, at) => bytes.readInt32LE(at)],
  6: [4, (bytes, at) => bytes.readFloatLE(at)],
  [BOOLEAN]: [1, (bytes, at) => bytes.readUInt8(at)],
  10: [8, (bytes, at) => Number(bytes.readBigUInt64LE(at))],
  11: [8, (bytes, at) => Number(bytes.readBigInt64LE(at))],
  12: [8, (bytes, at) => bytes.readDoubleLE(at)],
};

/** The bytes at hand stop before `end`. */
export class Shortfall extends Error {
  constructor(readonly end: number) {
    super();
  }
}

/** Reads GGUF's little-endian values one after another. */
export class Cursor {
  constructor(
    readonly path: string,
    readonly bytes: Buffer,
    public at = 0,
  ) {}

  /** Returns where it was. */
  skip(length: number): number {
    const start = this.at;
    this.at += length;
    if (this.at > this.bytes.length) throw new Shortfall(this.at);
    return start;
  }

  uint32(): number {
    return this.bytes.readUInt32LE(this.skip(4));
  }

  /** Rounded above 2⁵³, which is past every limit. */
  uint64(): number {
    return this.uint32() + 2 ** 32 * this.uint32();
  }

  string(): string {
    const start = this.skip(this.uint64());
    return this.bytes.toString("utf8", start, this.at);
  }

  /** A boolean is 0 or 1. */
  scalar(type: number): number {
    const [width, read] = this.#scalarType(type);
    return read(this.bytes, this.skip(width));
  }

  skipValues(type: number, count: number): void {
    this.skip(type === STRING ? this.#lengthOfStrings(count) : count * this.#scalarType(type)[0]);
  }

  /** Or a lower bound on it that is past the bytes at hand. A vocabulary has up to a million, so this is kept lean. */
  #lengthOfStrings(count: number): number {
    const { buffer, byteOffset, length } = this.bytes;
    const view = new DataView(buffer, byteOffset, length);
    let [at, left] = [this.at, count];
    for (; left > 0 && at + 8 * left <= length; left--) {
      at += 8 + view.getUint32(at, true) + 2 ** 32 * view.getUint32(at + 4, true);
    }
    return at + 8 * left - this.at;
  }

  #scalarType(type: number) {
    const known = SCALARS[type];
    if (!known) throw damaged(this.path, `its header has a value of the unknown type ${type}`);
    return known;
  }
}
