import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../abort.js";
import { InferenceError, messageOf } from "../errors.js";
import type { Connection } from "./settings.js";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 30_000;

/** A failure that another try may get past. */
export class TransientError extends Error {
  constructor(
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

export interface Answer {
  status: number;
  headers: Headers;
  body: AsyncIterable<Uint8Array>;
}

export function accessDenied(subject: string, connection: Connection): InferenceError {
  const wayOut = connection.token
    ? "that the token is valid and that its account has accepted the model's terms"
    : "and for a gated or private model get access on its page, then set HF_TOKEN or pass a token";
  const message = `The hub refused access to ${subject}: it is gated, private or absent. Check the name, ${wayOut}.`;
  return new InferenceError("ACCESS_DENIED", message);
}

/** Requests about one `subject`, which errors name. */
export class Http {
  constructor(
    private readonly connection: Connection,
    private readonly subject: string,
    private readonly signal: AbortSignal,
  ) {}

  /** Repeats `attempt` after transient failures. The count starts again whenever `progress` reaches a new high. */
  async retrying<T>(attempt: () => Promise<T>, progress = () => 0): Promise<T> {
    let furthest = progress();
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (cause) {
        this.signal.throwIfAborted();
        if (!(cause instanceof TransientError)) throw cause;
        if (progress() > furthest) [furthest, failures] = [progress(), 1];
        if (failures >= this.connection.attempts) throw this.failure(cause.message, cause);
        const pause = Math.max(cause.retryAfterMs, FIRST_PAUSE_MS * 2 ** (failures - 1));
        await sleep(Math.min(pause, LONGEST_PAUSE_MS), undefined, { signal: this.signal });
      }
    }
  }

  /** One GET. The connection lasts as long as `read` runs. */
  async get<T>(url: URL, headers: Record<string, string>, read: (answer: Answer) => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    const { endpoint, token, stallMs } = this.connection;
    const request = new AbortController();
    const unwatch = onAbort(this.signal, () => request.abort());

    const receive = async <Part>(pending: Promise<Part>): Promise<Part> => {
      const stall = setTimeout(() => request.abort(new Error(`no data came for ${stallMs / 1000} s`)), stallMs);
      try {
        return await pending;
      } catch (error) {
        const { cause } = error as { cause?: NodeJS.ErrnoException };
        throw new TransientError(cause?.message || cause?.code || messageOf(error));
      } finally {
        clearTimeout(stall);
      }
    };
    async function* chunksOf(response: Response): AsyncIterable<Uint8Array> {
      const reader = response.body?.getReader();
      while (reader) {
        const { done, value } = await receive(reader.read());
        if (done) return;
        yield value;
      }
    }

    try {
      // fetch itself drops this header when a redirect leaves the origin.
      const credentials = token && url.origin === new URL(endpoint).origin && { authorization: `Bearer ${token}` };
      const response = await receive(fetch(url, { headers: { ...headers, ...credentials }, signal: request.signal }));
      if (!response.ok) throw this.refusal(response);
      return await read({ status: response.status, headers: response.headers, body: chunksOf(response) });
    } finally {
      unwatch();
      request.abort();
    }
  }

  json(url: URL): Promise<{ value: unknown; headers: Headers }> {
    return this.retrying(() =>
      this.get(url, {}, async ({ headers, body }) => {
        const chunks: Uint8Array[] = [];
        for await (const chunk of body) chunks.push(chunk);
        try {
          return { value: JSON.parse(Buffer.concat(chunks).toString()), headers };
        } catch (cause) {
          throw this.failure("the answer is not JSON", cause);
        }
      }),
    );
  }

  failure(reason: string, cause?: unknown): InferenceError {
    const message =
      `Cannot download ${this.subject} from ${this.connection.endpoint}: ${reason}. ` +
      "Check the connection and HF_ENDPOINT, then try again.";
    return new InferenceError("DOWNLOAD_FAILED", message, { cause });
  }

  private refusal({ status, headers }: Response): Error {
    if (status === 401 || status === 403) return accessDenied(this.subject, this.connection);
    if (status === 404) {
      const message = `The hub has no ${this.subject}. Check the name and revision; a private model needs a token.`;
      return new InferenceError("NOT_FOUND", message);
    }
    const reason = `the server answered HTTP ${status}`;
    if (status < 500 && status !== 408 && status !== 429) return this.failure(reason);
    return new TransientError(reason, Number(headers.get("retry-after")) * 1000 || 0);
  }
}
