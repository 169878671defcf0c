import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { type ServeOptions, serve } from "../../lib/server/index.js";
import { cleanExit, startNode } from "../model/child.js";
import { checkpoint, roomy, share } from "../model/support.js";
import { fixture, openEmbedder } from "../retrieval/support.js";
import { failure } from "../support.js";
import { all, begin, HI, openServer, refused, send } from "./support.js";

const model = await share(roomy());
const models = { tiny: model };
const ENDLESS = { model: "tiny", messages: HI, ignore_eos: true };
const BRIEF = { model: "tiny", messages: HI, max_tokens: 1 };

const callsBecome = (count: number) =>
  vi.waitFor(() => expect(model.stats().activeRequests + model.stats().queuedRequests).toBe(count), 20_000);

test.each([false, true])("a client that leaves frees its work and its place, with stream: %s", async (stream) => {
  const onError = vi.fn();
  const { client } = await openServer({ models, maxRequests: 1, onError });
  const leave = new AbortController();
  client.chat.completions.create({ ...ENDLESS, n: 2, stream }, { signal: leave.signal }).catch(() => {});
  await callsBecome(2);
  const error = await client.chat.completions.create({ ...BRIEF, stream }).catch((error) => error);
  expect(error).toMatchObject(refused(429, null));
  expect(error.headers.get("retry-after")).toBe("1");
  leave.abort();
  await callsBecome(0);
  expect((await client.chat.completions.create(BRIEF)).choices).toHaveLength(1);
  expect(onError).not.toHaveBeenCalled();
});

test("pipelined requests end with their connection", async () => {
  const { server } = await openServer({ models });
  const body = JSON.stringify(ENDLESS);
  const socket = connect(server.port, "127.0.0.1");
  socket.write(
    `POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`.repeat(3),
  );
  await callsBecome(3);
  socket.destroy();
  await callsBecome(0);
});

test("the model's own full queue is a 429 too", async () => {
  const { client } = await openServer({ models: { tiny: { source: roomy(), maxConcurrency: 1, maxQueue: 0 } } });
  await client.chat.completions.create({ ...ENDLESS, stream: true });
  await expect(client.chat.completions.create({ ...BRIEF, stream: true })).rejects.toMatchObject(refused(429, null));
});

test.each([
  ["embed", "embeddings", () => JSON.stringify({ input: "a" })],
  ["rerank", "rerank", () => JSON.stringify({ query: "a", documents: ["b"] })],
  ["transcribe", "audio/transcriptions", () => formWithFile()],
])("%s has a queue, and is cancelled", async (method, path, body) => {
  const work = vi.fn((...args) => once(args.at(-1).signal, "abort").then(() => Promise.reject(new Error("Aborted."))));
  const { server } = await openServer({ models: { held: { [method]: work } as never }, maxRequests: 1 });
  const post = (signal?: AbortSignal) => fetch(`${server.url}/v1/${path}`, { method: "POST", body: body(), signal });
  const leave = new AbortController();
  post(leave.signal).catch(() => {});
  await vi.waitFor(() => expect(work).toHaveBeenCalled(), 20_000);
  expect((await post()).status).toBe(429);
  leave.abort();
  await expect(work.mock.results[0].value).rejects.toThrow("Aborted.");
});

function formWithFile() {
  const form = new FormData();
  form.set("file", new Blob(["audio"]));
  return form;
}

test("a client that stops reading is dropped, and one that waits is not", async () => {
  const { server, client } = await openServer({ models, sendTimeoutMs: 100 });
  const body = JSON.stringify({ ...ENDLESS, n: 8, stream: true, logprobs: true, top_logprobs: 20 });
  const unread = await begin(`${server.url}/v1/chat/completions`, { body });
  expect(unread.statusCode).toBe(200);
  await callsBecome(0);
  unread.destroy();

  const spy = vi.spyOn(model, "stream").mockImplementationOnce(async function* (...args) {
    await new Promise((resolve) => setTimeout(resolve, 350));
    yield* model.stream(...args);
  });
  onTestFinished(() => spy.mockRestore());
  expect((await client.chat.completions.create(BRIEF)).choices).toHaveLength(1);
});

test("close ends connections, and disposes only of what the server loaded", async () => {
  const embedder = await openEmbedder(fixture("bert-mean"));
  const dispose = vi.spyOn(Object.getPrototypeOf(embedder), "dispose");
  onTestFinished(() => dispose.mockRestore());
  const { server, client } = await openServer({ models: { ...models, embedder, own: fixture("bert-mean") } });
  await expect(client.embeddings.create({ input: "a" } as never)).rejects.toMatchObject(
    refused(400, "model", "several"),
  );
  const stream = client.chat.completions.create({ ...ENDLESS, stream: true });
  await stream;
  await Promise.all([server.close(), server.close(), expect(all(stream)).rejects.toThrow()]);
  await callsBecome(0);
  expect(dispose).toHaveBeenCalledOnce();
  expect(await embedder.embed("a")).toHaveLength(embedder.dimensions);

  const failing = serve({ port: 0, models: { embedder, own: fixture("bert-mean"), lost: "./nowhere" } });
  await expect(failing).rejects.toMatchObject(failure("NOT_FOUND", "nowhere"));
  expect(dispose).toHaveBeenCalledTimes(2);
});

test("a model that its owner has disposed of is a 503", async () => {
  const embedder = await openEmbedder(fixture("bert-mean"));
  const { server } = await openServer({ models: { embedder } });
  await embedder.dispose();
  expect(await send(`${server.url}/v1/embeddings`, { body: '{"input":"a"}' })).toMatchObject(refused(503, null));
});

test("a start that cannot succeed says why", async () => {
  const { server } = await openServer({ models });
  await expect(serve({ models, port: server.port })).rejects.toMatchObject(failure("IO_FAILED", "another port"));
  for (const [options, message] of [
    [{ models: undefined }, "at least one model"],
    [{ models: model }, "at least one model"],
    [{ models: { a: 1 } }, 'models["a"]'],
    [{ models: { a: { source: fixture("bert-mean"), contextLength: 9 } } }, "contextLength"],
    [{ apiKey: "" }, "apiKey"],
    [{ allowedHosts: ["a.example:80"] }, "allowedHosts[0]"],
    [{ allowedOrigins: ["a.example"] }, "allowedOrigins[0]"],
  ] as const) {
    const start = serve({ models, port: 0, ...options } as ServeOptions);
    await expect(start).rejects.toMatchObject(failure("INVALID_ARGUMENT", message));
  }
  const leave = new AbortController();
  const start = serve({
    port: 0,
    models: { a: { source: roomy(), onProgress: () => leave.abort("enough") } },
    signal: leave.signal,
  });
  await expect(start).rejects.toBe("enough");
});

test("in its host's process it prints nothing, replaces nothing, and loads only when asked", async () => {
  const script = `
    import assert from "node:assert";
    import { createRequire } from "node:module";
    const require = createRequire(process.cwd() + "/");
    await import("mlx-inference");
    assert(!Object.keys(require.cache).some((path) => /hono/.test(path)));
    const state = () => [Request, Response, process.listenerCount("SIGINT"), process.listenerCount("SIGTERM")];
    const before = state();
    const { serve } = await import("mlx-inference/server");
    assert.equal(serve, require("mlx-inference/server").serve);
    const server = await serve({ port: 0, models: { tiny: ${JSON.stringify(checkpoint("llama-f32"))} } });
    const post = (body) => fetch(server.url + "/v1/completions", { method: "POST", body: JSON.stringify(body) });
    await (await post({ prompt: "a", n: 64, max_tokens: 200, stream: true })).body.cancel();
    assert.equal((await post({})).status, 400);
    assert.deepStrictEqual(state(), before);
    await server.close();`;
  expect(await startNode(["--input-type=module", "-e", script]).ended).toEqual(cleanExit());
});
