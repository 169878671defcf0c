// Reads JSON as bytes. Parsing tokenizer.json would make a string of every token and merge, and tens of MB of garbage.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

function closingQuote(json: Buffer, opening: number): number {
  let at = opening + 1;
  while (at < json.length && json[at] !== QUOTE) at += json[at] === BACKSLASH ? 2 : 1;
  return at;
}

/** Drops the whitespace between values, in place. */
export function compact(json: Buffer): Buffer {
  let length = 0;
  for (let at = 0; at < json.length; ) {
    const byte = json[at] as number;
    const end = byte === QUOTE ? Math.min(closingQuote(json, at) + 1, json.length) : at + 1;
    if (byte <= SPACE) at++;
    else while (at < end) json[length++] = json[at++] as number;
  }
  return json.subarray(0, length);
}

/** Views of the values of an object's members. */
export function membersOf(json: Buffer): Map<string, Buffer> {
  const members = new Map<string, Buffer>();
  let depth = 0;
  let keyStart = 0;
  let colon = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      at = closingQuote(json, at);
    } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      if (depth++ === 0) keyStart = at + 1;
    } else if (depth === 1 && byte === COLON) {
      colon = at;
    } else if (depth === 1 && (byte === COMMA || byte === CLOSE_OBJECT)) {
      if (colon > keyStart)
        members.set(JSON.parse(json.toString("utf8", keyStart, colon)), json.subarray(colon + 1, at));
      if (byte === CLOSE_OBJECT) return members;
      keyStart = at + 1;
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
      depth--;
    }
  }
  throw new Error("it is not a complete JSON object");
}

/** Visits the length in UTF-8 of each string, keys included. */
export function forEachStringLength(json: Buffer, visit: (length: number) => void): void {
  for (let start = 0; start < json.length; start++) {
    if (json[start] !== QUOTE) continue;
    let end = start + 1;
    while (end < json.length && json[end] !== QUOTE && json[end] !== BACKSLASH) end++;
    if (json[end] === QUOTE) {
      visit(end - start - 1);
    } else {
      end = closingQuote(json, start);
      visit(Buffer.byteLength(JSON.parse(json.toString("utf8", start, end + 1))));
    }
    start = end;
  }
}

/** Of compact JSON. */
export function isListOfLists(json: Buffer): boolean {
  return json[0] === OPEN_LIST && json[1] === OPEN_LIST;
}

/** Turns compact `[["a","b"],["c","d"]]` into `["a b","c d"]`, in place, and fills what is left over with spaces. */
export function joinPairs(json: Buffer): void {
  let length = 1;
  for (let at = 1; at < json.length - 1; at++) {
    if (json[at] === COMMA) json[length++] = COMMA;
    if (json[at] !== OPEN_LIST) continue;
    const middle = closingQuote(json, at + 1);
    const end = closingQuote(json, middle + 2);
    if (json[middle + 2] !== QUOTE || json[end + 1] !== CLOSE_LIST) throw new Error("a merge is not a pair of tokens");
    for (at++; at < middle; ) json[length++] = json[at++] as number;
    json[length++] = SPACE;
    for (at = middle + 3; at <= end; ) json[length++] = json[at++] as number;
  }
  json.fill(SPACE, length, json.length - 1);
}
