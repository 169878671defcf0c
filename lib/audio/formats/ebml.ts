// WebM's syntax. Everything here throws a RangeError for bytes that are malformed or too few.

/** A number whose length in bytes is one more than its leading zeros. */
export function readVint(bytes: Buffer, at: number) {
  const lead = bytes.readUInt8(at);
  const length = Math.clz32(lead) - 23;
  if (length > 8) throw new RangeError();
  let value = lead & (0xff >> length);
  let allOnes = value === 0xff >> length;
  for (let i = 1; i < length; i++) {
    value = value * 256 + bytes.readUInt8(at + i);
    allOnes &&= bytes[at + i] === 0xff;
  }
  return { value, length, allOnes };
}

/** `size` is undefined where a live writer has left it open. */
export function readElementHeader(bytes: Buffer, at: number) {
  const idLength = readVint(bytes, at).length;
  const { value, length, allOnes } = readVint(bytes, at + idLength);
  return { id: bytes.readUIntBE(at, idLength), length: idLength + length, size: allOnes ? undefined : value };
}

/** The bodies of the children with this id. */
export function children(parent: Buffer, id: number): Buffer[] {
  const found: Buffer[] = [];
  for (let at = 0; at < parent.length; ) {
    const header = readElementHeader(parent, at);
    const start = at + header.length;
    at = start + (header.size ?? Infinity);
    if (at > parent.length) throw new RangeError();
    if (header.id === id) found.push(parent.subarray(start, at));
  }
  return found;
}

export const readUnsigned = (body: Buffer) => body.reduce((value, byte) => value * 256 + byte, 0);

export const XIPH_LACING = 1;
const FIXED_LACING = 2;

/** The packets that share a block. */
export function unlace(bytes: Buffer, lacing: number): Buffer[] {
  if (lacing === 0) return [bytes];
  const count = bytes.readUInt8(0) + 1;
  const sizes: number[] = [];
  let at = 1;
  while (sizes.length < count - 1) {
    let size = 0;
    if (lacing === FIXED_LACING) size = Math.floor((bytes.length - 1) / count);
    else if (lacing === XIPH_LACING) {
      do size += bytes.readUInt8(at);
      while (bytes[at++] === 255);
    } else {
      const { value, length } = readVint(bytes, at);
      const previous = sizes.at(-1);
      size = previous === undefined ? value : previous + value - (2 ** (7 * length - 1) - 1);
      at += length;
    }
    sizes.push(size);
  }
  const packets = sizes.map((size) => {
    at += size;
    if (size < 0 || at > bytes.length) throw new RangeError();
    return bytes.subarray(at - size, at);
  });
  return [...packets, bytes.subarray(at)];
}
