import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { Bodies } from "../../lib/server/body.js";
import { checkHost } from "../../lib/server/guards.js";
import { checkServeOptions } from "../../lib/server/options.js";
import { checkpoint, share } from "../model/support.js";
import { HI, openServer, refused, send, shareServer } from "./support.js";

const models = { tiny: await share(checkpoint("llama-f32")) };
const { server, client } = await shareServer({ models, maxBodyBytes: 10_000 });
const CHAT = `${server.url}/v1/chat/completions`;
const statusOf = async (url: string, headers: Record<string, string>) => (await send(url, { headers })).status;

test("it listens on loopback, and answers only to that name", async () => {
  expect(server.url).toBe(`http://127.0.0.1:${server.port}`);
  const url = `${server.url}/v1/models`;
  for (const host of ["localhost", "LOCALHOST:1", "[::1]:1"]) expect(await statusOf(url, { host }), host).toBe(200);
  for (const host of ["other.example", "localhost.example:80", "127.0.0.1.example", "192.0.2.1"]) {
    expect(await send(url, { headers: { host } }), host).toMatchObject(refused(403, null, "allowedHosts"));
  }
  expect(await send(url, { headers: { host: "other.example@localhost" } })).toMatchObject(refused(400, null));
  const named = await openServer({ models, allowedHosts: ["Models.Example"] });
  expect(await statusOf(`${named.server.url}/health`, { host: "models.example:443" })).toBe(200);
  expect(await statusOf(`${named.server.url}/health`, { host: "other.example" })).toBe(403);
});

test("web pages are refused, unless they are listed", async () => {
  for (const origin of ["https://other.example", "http://localhost:5173", "null"]) {
    const response = await send(CHAT, { headers: { origin }, body: JSON.stringify({ messages: HI }) });
    expect(response).toMatchObject(refused(403, null, "allowedOrigins"));
    expect(response.headers).not.toHaveProperty("access-control-allow-origin");
  }
  const origin = "http://localhost:5173";
  const own = await openServer({ models, apiKey: "key", allowedOrigins: [`${origin}/`] });
  const url = `${own.server.url}/v1/chat/completions`;
  const cors = { "access-control-allow-origin": origin, vary: "Origin" };
  const preflight = { method: "OPTIONS", headers: { origin, "access-control-request-headers": "authorization" } };
  expect(await send(url, preflight)).toMatchObject({
    status: 204,
    headers: { ...cors, "access-control-allow-headers": "authorization" },
  });
  const body = JSON.stringify({ messages: HI, max_tokens: 2, stream: true });
  expect(await send(url, { headers: { origin }, body })).toMatchObject({ status: 401, headers: cors });
  expect(await send(url, { headers: { origin, authorization: "Bearer key" }, body })).toMatchObject({
    headers: cors,
    body: expect.stringContaining("[DONE]"),
  });
  expect(await statusOf(url, { origin: "http://localhost:5174" })).toBe(403);
});

test("a key guards all but the health check", async () => {
  const own = await openServer({ models, apiKey: "s3cret" });
  expect((await own.client.models.list()).data).toHaveLength(1);
  for (const apiKey of ["s3cre", "s3cret!", "S3CRET"]) {
    await expect(own.client.withOptions({ apiKey }).models.list()).rejects.toMatchObject(refused(401, null));
  }
  for (const path of ["/v1/models", "/v1/models/tiny", "/v1/embeddings", "/other"]) {
    expect(await statusOf(own.server.url + path, {}), path).toBe(401);
  }
  expect(await send(`${own.server.url}/health`)).toMatchObject({ status: 200, body: '{"status":"ok"}' });
});

test("a body is limited, whether or not its length is stated", async () => {
  expect(await send(CHAT, { body: Array(11).fill(" ".repeat(1000)) })).toMatchObject(refused(413, null, "10000 bytes"));
  const messages = [{ role: "user" as const, content: "x".repeat(5e6) }];
  await expect(client.chat.completions.create({ model: "tiny", messages })).rejects.toMatchObject(refused(413, null));
  const exact = JSON.stringify({ messages: HI, max_tokens: 1 }).padEnd(10_000);
  expect((await send(CHAT, { body: [exact.slice(0, 9), exact.slice(9)] })).status).toBe(200);
});

test("all bodies together are limited, until their requests end", async () => {
  const bodies = new Bodies(10);
  const read = ({ signal }: AbortController) =>
    bodies.read(Object.assign(Readable.from([Buffer.alloc(6)]), { headers: {} }) as IncomingMessage, 10, signal);
  const first = new AbortController();
  await read(first);
  await expect(read(new AbortController())).rejects.toMatchObject({ status: 429 });
  first.abort();
  expect(await read(new AbortController())).toHaveLength(6);
});

test("malformed requests get errors in OpenAI's shape", async () => {
  for (const [body, message] of [
    ["{", "JSON"],
    ["[]", "must be an object"],
    [Buffer.from([0x22, 0xff, 0x22]), "UTF-8"],
    ["[".repeat(4000) + "]".repeat(4000), "nests more than"],
  ] as const) {
    expect(await send(CHAT, { body })).toMatchObject(refused(400, null, message));
  }
  const brackets = JSON.stringify({ messages: HI, max_tokens: 1, user: '\\"[['.repeat(200) });
  expect((await send(CHAT, { body: `\ufeff${brackets}` })).status).toBe(200);
  expect(await send(CHAT, { body: "{}", headers: { "content-encoding": "gzip" } })).toMatchObject(refused(415, null));
  expect(await send(CHAT)).toMatchObject({ ...refused(405, null), headers: { allow: "POST" } });
  expect(await send(`${server.url}/chat/completions`)).toMatchObject(refused(404, null, "/v1/chat/completions"));
});

test("off loopback, any IP address is a fair Host, and still no other name", async () => {
  const app = new Hono().use(checkHost(checkServeOptions({ models, host: "0.0.0.0" })));
  app.get("/", (c) => c.text("passed")).onError((_, c) => c.text("refused"));
  const outcome = async (host: string) => (await app.request("/", { headers: { host } })).text();
  const hosts = ["192.0.2.1:8080", "[2001:db8::1]", "localhost", "other.example"];
  expect(await Promise.all(hosts.map(outcome))).toEqual(["passed", "passed", "passed", "refused"]);
});
