import { once } from "node:events";
import { createServer, type Server as HttpServer } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf } from "../errors.js";
import { InferenceError } from "../index.js";
import { createListener } from "./app.js";
import { Catalog } from "./catalog.js";
import { bracketed } from "./guards.js";
import { disposeOwned, loadAll } from "./models.js";
import { checkServeOptions, report, type ServeOptions, type Settings } from "./options.js";

export interface Server extends AsyncDisposable {
  /** Such as "http://127.0.0.1:8080". An OpenAI client's base URL is this and "/v1". */
  readonly url: string;
  readonly port: number;
  /** Ends every connection, cancels its work, and disposes of the models that the server loaded. Safe to repeat. */
  close(): Promise<void>;
}

/** Longer than clients keep an idle connection, so that none is closed just as it is used again. */
const KEEP_ALIVE_MS = 65_000;
const LOOPBACK_OF: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };
const REMEDIES: Record<string, string> = {
  EADDRINUSE: "The port is in use. Stop the program that has it, or choose another port; 0 takes a free one.",
  EACCES: "That needs privileges. Choose a port above 1023.",
};

async function listen(http: HttpServer, { host, port }: Settings): Promise<AddressInfo> {
  try {
    await once(http.listen({ host, port }), "listening");
    return http.address() as AddressInfo;
  } catch (cause) {
    const remedy =
      REMEDIES[(cause as NodeJS.ErrnoException).code ?? ""] ??
      `Choose an address of this machine as the host (${messageOf(cause)}).`;
    throw new InferenceError("IO_FAILED", `Cannot listen on ${bracketed(host)}:${port}. ${remedy}`, { cause });
  }
}

function hangUp(http: HttpServer): Promise<void> {
  return new Promise((resolve) => {
    http.close(() => resolve());
    http.closeAllConnections();
  });
}

/** Starts an OpenAI-compatible HTTP server, and resolves once its models have loaded. */
export async function serve(options: ServeOptions): Promise<Server> {
  const settings = checkServeOptions(options);
  settings.signal?.throwIfAborted();
  const catalog = new Catalog(settings.maxRequests);
  const http = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, createListener(settings, catalog));
  // First, so that a port in use costs no download.
  const { address, port } = await listen(http, settings);
  // Running out of descriptors must not end the host's process.
  http.on("error", (error) => report(settings, error));
  const models = await loadAll(settings.models, settings.signal).catch(async (error) => {
    await hangUp(http);
    throw error;
  });
  catalog.models = models;

  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= hangUp(http).then(() => disposeOwned(models));
    return closing;
  };
  return {
    url: `http://${bracketed(LOOPBACK_OF[address] ?? address)}:${port}`,
    port,
    close,
    [Symbol.asyncDispose]: close,
  };
}
