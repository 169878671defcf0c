import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { text } from "node:stream/consumers";
import OpenAI from "openai";
import { afterAll, expect, onTestFinished } from "vitest";
import { type ServeOptions, serve } from "../../lib/server/index.js";

async function start(options: ServeOptions, cleanUp: (close: () => Promise<void>) => void) {
  const server = await serve({ port: 0, ...options });
  cleanUp(() => server.close());
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: options.apiKey ?? "none", maxRetries: 0 });
  return { server, client };
}

/** A server for the running test. */
export const openServer = (options: ServeOptions) => start(options, onTestFinished);
/** A server for the whole file. */
export const shareServer = (options: ServeOptions) => start(options, afterAll);

export const HI = [{ role: "user" as const, content: "Hi" }];

export const refused = (status: number, param: string | null, message = "") => ({
  status,
  error: { message: expect.stringContaining(message), type: expect.any(String), param, code: expect.any(String) },
});

export async function all<T>(stream: PromiseLike<AsyncIterable<T>>): Promise<T[]> {
  const items: T[] = [];
  for await (const item of await stream) items.push(item);
  return items;
}

interface Raw {
  method?: string;
  headers?: OutgoingHttpHeaders;
  /** An array goes in chunks, with no length stated. */
  body?: string | Buffer | string[];
}

/** For what `fetch` will not send. The response is not read. */
export async function begin(url: string, { body, method = body ? "POST" : "GET", headers }: Raw = {}) {
  const outgoing = request(url, { method, headers, agent: false }).on("error", () => {});
  if (Array.isArray(body)) for (const chunk of body) outgoing.write(chunk);
  outgoing.end(Array.isArray(body) ? undefined : body);
  return (await once(outgoing, "response"))[0] as IncomingMessage;
}

export async function send(url: string, options?: Raw) {
  const response = await begin(url, options);
  const body = await text(response);
  const { error } = body.startsWith("{") ? JSON.parse(body) : { error: undefined };
  return { status: response.statusCode, headers: response.headers, body, error };
}
