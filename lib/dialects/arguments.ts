import { type JsonSchema, readQuoted, readTagged } from "../grammar/index.js";
import type { CallFormat } from "./call-format.js";
import { type Cursor, Needles, type Reading } from "./cursor.js";

/** Takes the arguments as JSON text, a piece at a time. */
type Sink = (json: string) => void;

const JSON_OUTSIDE = new Needles(["{", "}", '"']);
const JSON_INSIDE = new Needles(["\\\\", '\\"', '"']);
/** A tagged value that begins in any other way is a string just as it stands, and so can be streamed. */
const UNCERTAIN = new Needles([..."{[-0123456789 \t\r\n", "true", "false", "null", "<![CDATA["]);

/** Hands on one object, whose strings stand between `quote`s. False if it is cut short. */
function* object(cursor: Cursor, outside: Needles, inside: Needles, quote: string, sink: Sink): Reading<boolean> {
  let depth = 0;
  let quoted = false;
  do {
    const mark: string | undefined = yield* cursor.until(quoted ? inside : outside, sink);
    if (mark === undefined) return false;
    sink(cursor.take(mark.length));
    if (mark === quote) quoted = !quoted;
    else if (!quoted) depth += mark === "{" ? 1 : -1;
  } while (depth > 0);
  return true;
}

function* quotedObject(cursor: Cursor, quote: string, sink: Sink): Reading<boolean> {
  let text = "";
  sink("{");
  const whole = yield* object(cursor, new Needles(["{", "}", quote]), new Needles([quote]), quote, (piece) => {
    text += piece;
  });
  if (whole) sink(JSON.stringify(readQuoted(text, quote)).slice(1));
  return whole;
}

/** Reads through `end`. False if it never comes. */
function* through(cursor: Cursor, end: Needles, sink: Sink): Reading<boolean> {
  const found = yield* cursor.until(end, sink);
  cursor.take(found?.length ?? 0);
  return found !== undefined;
}

function* upTo(cursor: Cursor, end: Needles): Reading<string | undefined> {
  const pieces: string[] = [];
  return (yield* through(cursor, end, (piece) => pieces.push(piece))) ? pieces.join("") : undefined;
}

const escaped = (text: string) => text.replace(/["\\\p{Cc}]/gu, (char) => JSON.stringify(char).slice(1, -1));

function* tags(cursor: Cursor, format: CallFormat, frame: string[], schema: JsonSchema, sink: Sink): Reading<boolean> {
  const [keyStart, keyEnd, valueEnd] = frame.map((text) => new Needles([text])) as [Needles, Needles, Needles];
  sink("{");
  for (let comma = ""; yield* cursor.accept(keyStart); comma = ", ") {
    const key = yield* upTo(cursor, keyEnd);
    if (key === undefined) return false;
    sink(`${comma}${JSON.stringify(key)}: `);
    if (yield* cursor.peek(UNCERTAIN)) {
      const text = yield* upTo(cursor, valueEnd);
      if (text === undefined) return false;
      sink(JSON.stringify(readTagged(schema, key, format.unwrap?.(text) ?? text)));
    } else {
      sink('"');
      if (!(yield* through(cursor, valueEnd, (piece) => sink(escaped(piece))))) return false;
      sink('"');
    }
  }
  if (!(yield* cursor.peek(new Needles([format.tail])))) return false;
  sink("}");
  return true;
}

/** Reads one call's arguments, and hands them on as JSON whatever their syntax. False if they are cut short. */
export function readArguments(cursor: Cursor, format: CallFormat, schema: JsonSchema, sink: Sink): Reading<boolean> {
  const { syntax } = format;
  if (syntax.kind === "json") return object(cursor, JSON_OUTSIDE, JSON_INSIDE, '"', sink);
  if (syntax.kind === "quoted") return quotedObject(cursor, syntax.quote, sink);
  return tags(cursor, format, [...syntax.before("\0").split("\0"), syntax.after], schema, sink);
}
