import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { failure, ROOT, SMOLLM } from "../support.js";
import { FIXTURES, folderOf, open, readFixture, variant } from "./support.js";

const QWEN = join(FIXTURES, "qwen3");
const LONG = "the model answers ".repeat(500_000);

/** Runs the body of an async function in a new process, with `loadCodec`, `folder` and `long` in scope. */
function runScript(body: string, folder = QWEN, dist = join(ROOT, "dist")) {
  const prelude = `const { loadCodec } = require(${JSON.stringify(join(dist, "text"))});
    const folder = ${JSON.stringify(folder)};
    const long = "the model answers ".repeat(500000);`;
  const script = `${prelude} const prelude = ${JSON.stringify(prelude)}; (async () => { ${body} })();`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ["-e", script], {
    encoding: "utf8",
    timeout: 60_000,
  });
  return { status, stdout: stdout.trim(), stderr };
}

describe("long prompts", () => {
  test.each([LONG, "a".repeat(2 ** 24)])("one far past the limit is refused early, case %#", async (text) => {
    const codec = await open(QWEN);
    const encoding = codec.encode(text, { limit: 4096, signal: AbortSignal.timeout(3000) });
    await expect(encoding).rejects.toMatchObject(failure("CONTEXT_OVERFLOW", "4096"));
  });

  test("one that just fits is not", async () => {
    const codec = await open(QWEN);
    const text = "the model <|im_end|>".repeat(3000);
    const ids = await codec.encode(text, { raw: true });
    expect(await codec.encode(text, { raw: true, limit: ids.length })).toEqual(ids);
  });

  test("one holds up no short prompt, and ends on abort or disposal", async () => {
    const codec = await open(QWEN);
    const controller = new AbortController();
    const aborted = codec.encode(LONG, { signal: controller.signal }).catch((error) => error);
    const disposed = codec.encode(LONG, {}).catch((error) => error);
    expect(codec.decode(await codec.encode("Hi", { raw: true }))).toBe("Hi");
    controller.abort("enough");
    expect(await aborted).toBe("enough");
    await expect(codec.encode("Hi", { signal: controller.signal })).rejects.toBe("enough");
    await codec.dispose();
    expect(await disposed).toMatchObject({ code: "DISPOSED" });
    await expect(codec.encode("Hi", {})).rejects.toMatchObject({ code: "DISPOSED" });
  });
});

describe("the process", () => {
  const clean = (stdout: string, status = 0) => ({ status, stdout, stderr: "" });

  test("is kept alive by work, and not by an idle codec", () => {
    const body = `globalThis.codec = await loadCodec(folder);
      console.log(codec.decode(await codec.encode("Hi", { raw: true })));`;
    expect(runScript(body)).toEqual(clean("Hi"));
  });

  test.each([0, 3, 10, 30, 60, 100, 200])("exits with its own code %i ms into an encode", (delay) => {
    const body = `(await loadCodec(folder)).encode(long, {}); setTimeout(() => process.exit(7), ${delay});`;
    expect(runScript(body)).toEqual(clean("", 7));
  });

  test("outlives workers that end, or are terminated while loading or encoding", () => {
    const body = `const { Worker } = require("node:worker_threads");
      const { once } = require("node:events");
      const { setTimeout: sleep } = require("node:timers/promises");
      const start = (text) => new Worker(prelude + \`loadCodec(folder).then((codec) => {
        require("node:worker_threads").parentPort.postMessage(0);
        return codec.encode(\${text}, {});
      })\`, { eval: true });
      for (let round = 0; round < 6; round++) {
        const [ending, encoding, loading] = [start("'Hi'"), start("long"), start("long")];
        await Promise.all([
          once(ending, "exit"),
          once(encoding, "message").then(() => sleep(50 * round)).then(() => encoding.terminate()),
          sleep(60 * round).then(() => loading.terminate()),
        ]);
      }
      const codec = await loadCodec(folder);
      console.log(codec.decode(await codec.encode("Hi", { raw: true })));`;
    expect(runScript(body)).toEqual(clean("Hi"));
  });

  test("is told when the tokenizers package does not load", () => {
    const copy = variant("qwen3", {});
    for (const path of ["dist", "node_modules/@huggingface/jinja"]) {
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    }
    const body = "await loadCodec(folder).catch((error) => console.log(error.code));";
    expect(runScript(body, QWEN, join(copy, "dist"))).toEqual(clean("NATIVE_LOAD_FAILED"));
  });

  test("grows by less than 60 MB for SmolLM2's tokenizer", async () => {
    const body = `const before = process.memoryUsage.rss();
      await (await loadCodec(folder)).encode("Hi <|im_end|>", {});
      console.log((process.memoryUsage.rss() - before) / 1e6);`;
    expect(Number.parseFloat(runScript(body, await folderOf(SMOLLM)).stdout)).toBeLessThan(60);
  });

  test("is never blocked for 20 ms, with 150,000 tokens in the vocabulary and 100,000 in the prompt", () => {
    const tokenizer = readFixture("qwen3", "tokenizer.json");
    for (let id = 400; id < 150_000; id++) tokenizer.model.vocab[`word${id}`] = id;
    const folder = variant("qwen3", { "tokenizer.json": tokenizer });
    const body = `let worst = 0;
      let last = performance.eventLoopUtilization();
      const timer = setInterval(() => {
        worst = Math.max(worst, performance.eventLoopUtilization(last).active);
        last = performance.eventLoopUtilization();
      }, 1);
      const pause = () => new Promise((resolve) => setTimeout(resolve, 5));
      const codec = await loadCodec(folder);
      await codec.encode("Hi <|im_end|>", {});
      const ids = await codec.encode(Array(1000).fill({ role: "user", content: "the model answers <".repeat(16) }), {});
      await pause();
      codec.decode(ids);
      await pause();
      clearInterval(timer);
      console.log(ids.length >= 100000 ? worst : NaN);`;
    // Another process can take the core at any time, but only a real block shows in every run.
    let best = Infinity;
    for (let run = 0; run < 5 && best >= 20; run++) {
      best = Math.min(best, Number.parseFloat(runScript(body, folder).stdout));
    }
    expect(best).toBeLessThan(20);
  });
});
