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
    if (type !== STRING) this.skip(count * this.#scalarType(type)[0]);
    else if (this.at + 8 * count > this.bytes.length) throw new Shortfall(this.at + 8 * count);
    else for (let i = 0; i < count; i++) this.skip(this.uint64());
  }

  #scalarType(type: number) {
    const known = SCALARS[type];
    if (!known) throw damaged(this.path, `its header has a value of the unknown type ${type}`);
    return known;
  }
}
