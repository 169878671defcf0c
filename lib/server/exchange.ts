import type { Socket } from "node:net";
import type { HttpBindings } from "@hono/node-server";
import { onAbort } from "../abort.js";
import { type Bodies, readForm, readJson } from "./body.js";
import type { Catalog } from "./catalog.js";
import { type ApiError, toApiError } from "./errors.js";
import type { ModelKind } from "./kind.js";
import { report, type Settings } from "./options.js";

/** Resolves once the client can take more. Without data, it only begins the response. */
export type Send = (data?: object | "[DONE]") => Promise<void>;

/** Proxies and clients give up on a silent stream. */
const KEEP_ALIVE_MS = 15_000;
const EVENT_HEADERS = {
  "Content-Type": "text/event-stream; charset=utf-8",
  "Cache-Control": "no-cache",
  "Transfer-Encoding": "chunked",
  "X-Accel-Buffering": "no",
};

const connections = new WeakMap<Socket, AbortSignal>();

function signalOf(socket: Socket): AbortSignal {
  const known = connections.get(socket);
  if (known) return known;
  const closed = new AbortController();
  socket.once("close", () => closed.abort());
  connections.set(socket, closed.signal);
  return closed.signal;
}

/** One request, until its response has left or its client has. */
export class Exchange {
  /** Aborts at that end, which cancels whatever still runs for it. */
  readonly signal: AbortSignal;

  constructor(
    private readonly node: HttpBindings,
    private readonly settings: Settings,
    private readonly catalog: Catalog,
    private readonly bodies: Bodies,
  ) {
    const { incoming, outgoing } = node;
    const ended = new AbortController();
    this.signal = ended.signal;
    // A pipelined response that still waits for its turn is not told when the connection closes.
    const unwatch = onAbort(signalOf(incoming.socket), () => ended.abort());
    outgoing.once("close", () => {
      unwatch();
      ended.abort();
    });
    outgoing.setTimeout(settings.sendTimeoutMs, () => {
      if (outgoing.writableLength > 0) outgoing.destroy();
    });
  }

  async json(): Promise<unknown> {
    return readJson(await this.bodies.read(this.node.incoming, this.settings.maxBodyBytes, this.signal));
  }

  async form(): Promise<unknown> {
    const { incoming } = this.node;
    const bytes = await this.bodies.read(incoming, this.settings.maxUploadBytes, this.signal);
    return readForm(bytes, incoming.headers["content-type"]);
  }

  /** The model, and a place in its queue until the end. */
  take<Kind extends ModelKind>(kind: Kind, name: string | undefined) {
    return this.catalog.take(kind, name, this.signal);
  }

  /** What the client is told. The operator hears of the server's own failures. */
  explain(error: unknown): ApiError {
    const answer = toApiError(error);
    if (answer.status >= 500 && answer !== error && !this.signal.aborted) report(this.settings, error);
    return answer;
  }

  /** Server-sent events. Until the first `send`, a failure rejects and so gets its status; later it is the last event. */
  events(work: (send: Send) => Promise<void>): Promise<Response> {
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
    const writer = writable.getWriter();
    // It fails only when the client has left, which `signal` sees to.
    const write = (text: string) => writer.write(Buffer.from(text)).catch(() => {});
    let pulse: NodeJS.Timeout | undefined;
    onAbort(this.signal, () => clearInterval(pulse));

    return new Promise((resolve, reject) => {
      const send: Send = async (data) => {
        if (this.signal.aborted) throw this.signal.reason;
        if (!pulse) {
          pulse = setInterval(() => writer.desiredSize === 1 && write(": keep-alive\n\n"), KEEP_ALIVE_MS);
          resolve(new Response(readable, { headers: EVENT_HEADERS }));
        }
        if (data) await write(`data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`);
      };
      const end = () => void writer.close().catch(() => {});
      work(send).then(end, (error) => {
        if (pulse) void write(`data: ${JSON.stringify(this.explain(error).body)}\n\n`);
        else reject(error);
        end();
      });
    });
  }
}
