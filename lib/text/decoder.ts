import { isUtf8 } from "node:buffer";

export const TEXT = 0;
/** SentencePiece's `<0xNN>`. */
export const BYTE = 1;
export const CONTROL = 2;

export interface TableData {
  /** Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. */
  bytes: Uint8Array;
  offsets: Uint32Array;
  kinds: Uint8Array;
  /** What undoes the space that SentencePiece puts before a text. */
  strip: "nothing" | "first-space" | "spaces-of-first-token";
}

export interface Decoder {
  /** The whole characters that this token completes. */
  push(token: number): string;
  /** U+FFFD if the last character was left unfinished. */
  end(): string;
}

const SPACE = 0x20;
const utf8 = () => new TextDecoder("utf-8", { ignoreBOM: true });

export class TokenTable {
  constructor(private readonly data: TableData) {}

  /** A view of the table. */
  bytesOf(token: number): Uint8Array {
    const { bytes, offsets, kinds } = this.data;
    return kinds[token] === undefined ? new Uint8Array() : bytes.subarray(offsets[token], offsets[token + 1]);
  }

  #bytesAtStart(token: number, spaced: boolean): Uint8Array {
    const { strip } = this.data;
    const bytes = this.bytesOf(token);
    if (strip === "spaces-of-first-token") return bytes.filter((byte) => byte !== SPACE);
    return (spaced || strip === "first-space") && bytes[0] === SPACE ? bytes.subarray(1) : bytes;
  }

  decode(tokens: ArrayLike<number>): string {
    const { bytes, offsets, kinds, strip } = this.data;
    let joined = new Uint8Array(1024 + 4 * tokens.length);
    let length = 0;
    let runStart = 0;
    let firstEnd = 0;
    // As in transformers, one bad byte in a run of byte tokens turns each of them into U+FFFD. 0xFF decodes to that.
    const endRun = () => {
      if (!isUtf8(joined.subarray(runStart, length))) joined.fill(0xff, runStart, length);
    };
    for (let i = 0; i < tokens.length; i++) {
      const token = tokens[i] as number;
      const start = offsets[token] as number;
      const end = offsets[token + 1] as number;
      if (!(start < end)) continue;
      if (length + end - start > joined.length) {
        const larger = new Uint8Array(2 * (length + end - start));
        larger.set(joined);
        joined = larger;
      }
      const isByte = kinds[token] === BYTE;
      if (!isByte && runStart < length) endRun();
      for (let at = start; at < end; at++) joined[length++] = bytes[at] as number;
      if (!isByte) runStart = length;
      firstEnd ||= length;
    }
    endRun();
    let from = strip === "first-space" && joined[0] === SPACE ? 1 : 0;
    if (strip === "spaces-of-first-token") {
      const kept = joined.subarray(0, firstEnd).filter((byte) => byte !== SPACE);
      from = firstEnd - kept.length;
      joined.set(kept, from);
    }
    return utf8().decode(joined.subarray(from, length));
  }

  isControl(token: number): boolean {
    return this.data.kinds[token] === CONTROL;
  }

  /** A copy of the table in which some tokens have no bytes. */
  without(isSilent: (token: number) => boolean): Pick<TableData, "bytes" | "offsets"> {
    const { data } = this;
    const bytes = new Uint8Array(data.bytes.length);
    const offsets = new Uint32Array(data.offsets.length);
    let length = 0;
    for (let token = 0; token < data.kinds.length; token++) {
      const end = isSilent(token) ? 0 : (data.offsets[token + 1] as number);
      for (let at = data.offsets[token] as number; at < end; at++) bytes[length++] = data.bytes[at] as number;
      offsets[token + 1] = length;
    }
    return { bytes: bytes.subarray(0, length), offsets };
  }

  /** "spaced" is as "text", and drops a first space even if the tokenizer adds none. */
  decoder(start: "text" | "spaced" | "continuation", isSilent = (token: number) => this.isControl(token)): Decoder {
    const stream = utf8();
    let atStart = start !== "continuation";
    return {
      push: (token) => {
        if (isSilent(token) || this.bytesOf(token).length === 0) return "";
        const bytes = atStart ? this.#bytesAtStart(token, start === "spaced") : this.bytesOf(token);
        atStart = false;
        return stream.decode(bytes, { stream: true });
      },
      end: () => stream.decode(),
    };
  }
}
