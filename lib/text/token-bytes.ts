import { InferenceError } from "../errors.js";
import { BYTE, CONTROL, type TableData, TEXT } from "./decoder.js";
import type { Stage } from "./tokenizer-files.js";

/** GPT-2 spells a printable byte as itself, and the others as U+0100 onwards. Indexed by UTF-16 unit. */
const BYTE_OF: number[] = [];
for (let byte = 0, next = 0x100; byte < 0x100; byte++) {
  const printable = byte > 0x20 && (byte < 0x7f || byte > 0xa0) && byte !== 0xad;
  BYTE_OF[printable ? byte : next++] = byte;
}

/** Writes down, once, what the `decoder` of tokenizer.json makes of each token. The library cannot decode a stream. */
export function buildTable(stages: Stage[], tokens: Iterable<{ spelling: string; special?: boolean }>): TableData {
  const replacements: [string, string][] = [];
  let strip: TableData["strip"] = "nothing";
  let byteLevel = false;
  let byteFallback = false;
  let fused = false;
  for (const stage of stages.length > 0 ? stages : [{ type: "none" }]) {
    if (stage.type === "ByteLevel") byteLevel = true;
    else if (stage.type === "ByteFallback") byteFallback = true;
    else if (stage.type === "Fuse") fused = true;
    else if (stage.type === "Replace" && stage.pattern?.String) {
      replacements.push([stage.pattern.String, stage.content ?? ""]);
    } else if (stage.type === "Strip" && fused && stage.content === " " && stage.start === 1 && stage.stop === 0) {
      strip = "first-space";
    } else if (stage.type === "Metaspace") {
      replacements.push([stage.replacement ?? "▁", " "]);
      if (stage.prepend_scheme !== "never" && stage.add_prefix_space !== false) strip = "spaces-of-first-token";
    } else {
      const message = `The decoder ${JSON.stringify(stage)} in tokenizer.json is not supported.`;
      throw new InferenceError("UNSUPPORTED", `${message} Use a model with a byte-level or SentencePiece tokenizer.`);
    }
  }

  const offsets = [0];
  const kinds: number[] = [];
  let bytes = Buffer.alloc(0);
  let length = 0;
  for (let { spelling, special } of tokens) {
    for (const [from, to] of replacements) spelling = spelling.split(from).join(to);
    const most = length + 3 * spelling.length;
    if (most > bytes.length) bytes = Buffer.concat([bytes], 2 * most);
    const isByte = byteFallback && /^<0x[0-9a-f]{2}>$/i.test(spelling);
    if (isByte) length += bytes.write(spelling.slice(3, 5), length, "hex");
    else if (byteLevel && writeByteLevel(spelling, bytes, length)) length += spelling.length;
    else length += bytes.write(spelling, length);
    kinds.push(special ? CONTROL : isByte ? BYTE : TEXT);
    offsets.push(length);
  }
  return {
    bytes: new Uint8Array(bytes.subarray(0, length)),
    offsets: new Uint32Array(offsets),
    kinds: new Uint8Array(kinds),
    strip,
  };
}

/** False for a token outside GPT-2's alphabet, as added tokens may be. */
function writeByteLevel(spelling: string, bytes: Uint8Array, at: number): boolean {
  for (let i = 0; i < spelling.length; i++) {
    const byte = BYTE_OF[spelling.charCodeAt(i)];
    if (byte === undefined) return false;
    bytes[at + i] = byte;
  }
  return true;
}
