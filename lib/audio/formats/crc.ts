/** A checksum that takes the high bit first and starts from zero, as FLAC's and Ogg's do. */
export function crc(bits: 16 | 32, polynomial: number): (...parts: Uint8Array[]) => number {
  const table = Int32Array.from({ length: 256 }, (_, byte) => {
    let value = byte << 24;
    for (let bit = 0; bit < 8; bit++) value = (value << 1) ^ (value < 0 ? polynomial << (32 - bits) : 0);
    return value;
  });
  return (...parts) => {
    let value = 0;
    for (const part of parts) {
      for (let i = 0; i < part.length; i++)
        value = (value << 8) ^ (table[(value >>> 24) ^ (part[i] as number)] as number);
    }
    return value >>> (32 - bits);
  };
}
