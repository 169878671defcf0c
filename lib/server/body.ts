import type { IncomingMessage } from "node:http";
import { onAbort } from "../abort.js";
import { messageOf } from "../errors.js";
import { ApiError } from "./errors.js";

/** Above the deepest schema that the library takes, with the request around it. */
const MAX_DEPTH = 160;
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Reads bodies, and bounds what all requests together hold of them. */
export class Bodies {
  #held = 0;

  constructor(private readonly capacity: number) {}

  /** The bytes count until `signal` aborts. */
  async read(incoming: IncomingMessage, limit: number, signal: AbortSignal): Promise<Buffer> {
    const { "content-encoding": encoding = "identity", "content-length": stated = 0 } = incoming.headers;
    if (encoding !== "identity") {
      throw new ApiError(415, "unsupported_encoding", "Content-Encoding is not supported. Send the body uncompressed.");
    }
    const tooLarge = () =>
      new ApiError(413, "body_too_large", `The body is over the limit of ${limit} bytes. Send less.`);
    if (Number(stated) > limit) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    onAbort(signal, () => {
      this.#held -= size;
    });
    // The connection has to outlive a refusal, which is sent over it.
    for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
      signal.throwIfAborted();
      if (size + chunk.length > limit) throw tooLarge();
      if (this.#held + chunk.length > this.capacity) {
        throw new ApiError(429, "queue_full", "The server holds too many large requests. Try again later.");
      }
      size += chunk.length;
      this.#held += chunk.length;
      chunks.push(chunk);
    }
    return Buffer.concat(chunks.splice(0));
  }
}

function nestsTooDeep(json: string): boolean {
  let depth = 0;
  let quoted = false;
  for (let i = 0; i < json.length && depth <= MAX_DEPTH; i++) {
    const char = json[i];
    if (char === '"') quoted = !quoted;
    else if (quoted) i += char === "\\" ? 1 : 0;
    else if (char === "[" || char === "{") depth++;
    else if (char === "]" || char === "}") depth--;
  }
  return depth > MAX_DEPTH;
}

export function parseJson(json: string): unknown {
  if (nestsTooDeep(json)) throw new RangeError(`it nests more than ${MAX_DEPTH} deep`);
  return JSON.parse(json);
}

export function readJson(bytes: Buffer): unknown {
  try {
    return parseJson(utf8.decode(bytes));
  } catch (error) {
    throw new ApiError(400, "invalid_json", `The body cannot be read as JSON in UTF-8: ${messageOf(error)}.`);
  }
}

/** A repeated field gives an array, and `key[]` is `key`. An empty field is unset. */
export async function readForm(bytes: Buffer, contentType = ""): Promise<unknown> {
  const headers = { "Content-Type": contentType };
  const form = await new Response(bytes, { headers }).formData().catch(() => {
    throw new ApiError(400, "invalid_form", "The body must be multipart/form-data, with the audio in the field file.");
  });
  const values = new Map<string, unknown[]>();
  for (const [name, value] of form) {
    const key = name.replace(/\[\]$/, "");
    if (value !== "" && !values.get(key)?.push(value)) values.set(key, [value]);
  }
  return Object.fromEntries([...values].map(([key, list]) => [key, list.length > 1 ? list : list[0]]));
}
