import { getEventListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WorkerClient } from "../../lib/text/worker-client.js";
import { bestOf, longestBlock } from "../event-loop.js";
import { cleanExit, runScript } from "../model/child.js";
import { failure, ROOT } from "../support.js";
import { CUT, fixture, openEmbedder, openReranker } from "./support.js";

const folder = fixture("mpnet-mean");
const numbered = (count: number) => Array.from({ length: count }, (_, i) => `the river ${i}`);
/** Far more than can be done while a test runs. */
const ENDLESS = new Array<string>(100_000).fill("the river is open ".repeat(70));

describe("overlapping calls", () => {
  test("thousands of single texts share the tokenizer's batches, and get the vectors of one call", async () => {
    const embedder = await openEmbedder(folder, { device: "cpu" });
    const texts = numbered(3000);
    const together = await embedder.embed(texts);
    const batches = vi.spyOn(WorkerClient.prototype, "call");
    onTestFinished(() => batches.mockRestore());
    const { signal } = new AbortController();
    const singles = await Promise.all(texts.map((text) => embedder.embed(text, { signal })));
    expect(singles.map(String)).toEqual(together.map(String));
    expect(batches.mock.calls.length).toBeLessThan(texts.length / 5);
    expect(getEventListeners(signal, "abort").length).toBeLessThanOrEqual(1);
  });

  test("a short call passes huge ones, whose abort or failure harms no other", async () => {
    const embedder = await openEmbedder(folder);
    const controller = new AbortController();
    const { signal } = controller;
    const huge = Promise.allSettled([
      ...[1, 2, 3, 4].map(() => embedder.embed(ENDLESS, { signal })),
      embedder.countTokens("a ".repeat(50e6), { signal }),
    ]);
    const failing = embedder.embed(["a", "a ".repeat(400), ...ENDLESS], { overflow: "error" });
    await expect(failing).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "texts[1]"));
    const short = await embedder.embed("a bird");
    const meanwhile = embedder.embed("a bird");
    controller.abort("enough");
    expect(await huge).toEqual(new Array(5).fill({ status: "rejected", reason: "enough" }));
    expect(await meanwhile).toEqual(short);
    await expect(embedder.embed("a", { signal })).rejects.toBe("enough");
  });
});

test("dispose cancels what runs and what waits, and is safe to repeat", async () => {
  const [embedder, reranker] = [await openEmbedder(folder), await openReranker(fixture("bert-reranker"))];
  const calls = [embedder.embed(ENDLESS), reranker.rerank("a", ENDLESS)];
  await sleep(30);
  const outcomes = Promise.allSettled([...calls, ...numbered(3000).map((text) => embedder.embed(text))]);
  await Promise.all([embedder.dispose(), embedder.dispose(), reranker[Symbol.asyncDispose]()]);
  const disposed = failure("DISPOSED", "disposed");
  for (const outcome of await outcomes) expect(outcome).toMatchObject({ reason: disposed });
  for (const later of [() => embedder.embed([]), () => embedder.countTokens("a"), () => reranker.rerank("a", [])]) {
    await expect(later()).rejects.toMatchObject(disposed);
  }
});

test("many texts, and a huge one, never hold up the event loop for long", async () => {
  const embedder = await openEmbedder(folder);
  const [texts, huge] = [numbered(10_000), "the river is open ".repeat(600_000)];
  const work = () => Promise.all([embedder.embed(texts), embedder.embed(huge, CUT)]);
  expect(await bestOf(50, () => longestBlock(work))).toBeLessThan(50);
});

describe("in a process of its own", () => {
  const LOAD = `const embedder = await require(ROOT).loadEmbedder(folder);`;
  const BUSY = `embedder.embed(new Array(100000).fill("the river is open ".repeat(70)));`;
  const run = (body: string, env?: NodeJS.ProcessEnv) => runScript(body, { ROOT, folder }, env);

  test("100,000 texts take little memory beyond their vectors", async () => {
    const { stdout, ...outcome } = await run(`${LOAD}
      const texts = new Array(100000).fill("the river is open");
      await embedder.embed(texts.slice(0, 10000), { dimensions: 1 });
      const before = process.resourceUsage().maxRSS;
      const vectors = await embedder.embed(texts, { dimensions: 1 });
      console.log(JSON.stringify([vectors.length, (process.resourceUsage().maxRSS - before) / 1000]));`);
    expect(outcome).toEqual({ code: 0, stderr: "" });
    const [count, megabytes] = JSON.parse(stdout);
    expect(count).toBe(100_000);
    // V8 takes 200 bytes for each vector, and may grow its young generation.
    expect(megabytes).toBeLessThan(80);
  });

  test("pending work keeps the event loop alive, and an idle model does not", async () => {
    const body = `${LOAD} globalThis.kept = embedder; embedder.embed("a").then(({ length }) => console.log(length));`;
    expect(await run(body)).toEqual(cleanExit("32\n"));
  });

  test("process.exit in the middle of a call keeps its code", async () => {
    const exits = [0, 5, 20, 60].map((delay) => run(`${LOAD} ${BUSY} setTimeout(() => process.exit(7), ${delay});`));
    expect(await Promise.all(exits)).toEqual(new Array(4).fill(cleanExit("", 7)));
  });

  test("loading, embedding and disposing go on while libuv's pool is busy", async () => {
    const body = `
      let busy = true;
      const hash = () => busy && require("node:crypto").pbkdf2("a", "b", 2000, 64, "sha512", hash);
      for (let i = 0; i < 8; i++) hash();
      ${LOAD}
      const vectors = new Set();
      for (let i = 0; i < 10; i++) vectors.add(String(await embedder.embed("a")));
      await embedder.dispose();
      busy = false;
      console.log(vectors.size);`;
    expect(await run(body)).toEqual(cleanExit("1\n"));
  });

  test("workers embed in turn and at once, and ending one mid-call harms no other", async () => {
    const inWorker = (work: string) =>
      JSON.stringify(`const { workerData: { ROOT, folder }, parentPort } = require("node:worker_threads");
        (async () => { ${LOAD} ${work} parentPort.postMessage(String(await embedder.embed("a"))); })();`);
    const body = `
      const ask = async (source) => {
        const worker = new (require("node:worker_threads").Worker)(source, { eval: true, workerData: { ROOT, folder } });
        const [vector] = await require("node:events").once(worker, "message");
        await worker.terminate();
        return vector;
      };
      const [idle, busy] = [${inWorker("")}, ${inWorker(BUSY)}];
      const vectors = [await ask(idle), await ask(busy), ...(await Promise.all([ask(busy), ask(idle)]))];
      ${LOAD}
      console.log(new Set([...vectors, String(await embedder.embed("a"))]).size);`;
    expect(await run(body)).toEqual(cleanExit("1\n"));
  });
});
