import { describe, expect, test } from "vitest";
import { ROOT, SMOLLM } from "../support.js";
import { cleanExit, runScript, script, startNode } from "./child.js";
import { roomy } from "./support.js";

const folder = roomy();

const midStream = (then: string) => `
  const model = await loadModel(folder);
  for (let i = 0; i < 3; i++) model.generate("Hi", { ignoreEos: true });
  for await (const event of model.stream("Hi", { ignoreEos: true })) if (event.type === "text") { ${then}; }`;

describe("process.exit keeps its code, and prints nothing", () => {
  test.each<[string, number, string, string?]>([
    ["with an idle model", 2, 'await (await loadModel(folder)).generate("Hi", { maxTokens: 1 }); process.exit(7);'],
    ["mid-stream", 8, midStream("process.exit(7)")],
    ["mid-stream on stock MLX", 4, midStream("process.exit(7)"), "mlx"],
    [
      "between two tokens, with no exit event, as in Jest",
      12,
      midStream('process.removeAllListeners("exit"); setTimeout(process.exit, round, 7)'),
    ],
    ["mid-dispose", 2, "const model = await loadModel(folder); model.dispose(); process.exit(7);"],
    ["as a load starts", 6, "loadModel(folder); setTimeout(() => process.exit(7), 15 * round);"],
    [
      "mid-load",
      4,
      `let slices = 0;
      const onProgress = ({ phase }) => phase === "load" && slices++ === round && process.exit(7);
      await loadModel(SMOLLM, { quantize: 8, onProgress });`,
    ],
    [
      "while a tensor is computed",
      2,
      `let x = Tensor.from(new Float32Array(1 << 18));
      for (let i = 0; i < 500; i++) x = x.exp();
      x.data();
      setTimeout(() => process.exit(7), 30);`,
    ],
  ])("%s", async (_, rounds, body, kernels = "") => {
    const run = (round: number) => runScript(body, { folder, SMOLLM, round }, { MLX_INFERENCE_KERNELS: kernels });
    for (let round = 0; round < rounds; round += 2) {
      expect(await Promise.all([run(round), run(round + 1)])).toEqual([cleanExit("", 7), cleanExit("", 7)]);
    }
  });
});

test("an uncaught error mid-stream ends the process as it always does", async () => {
  const outcome = await runScript(midStream('throw new Error("mine")'), { folder });
  expect(outcome).toMatchObject({ code: 1, stderr: expect.stringContaining("Error: mine") });
});

test("pending work keeps the event loop alive, and an idle model does not", async () => {
  const body = `
    globalThis.model = await loadModel(folder);
    globalThis.logits = await model.session().forward([1]);
    model.stream("Never read");
    await model.generate("Hi", { ignoreEos: true, signal: AbortSignal.timeout(20) }).catch(() => {});
    model.generate("Hi", { maxTokens: 200, ignoreEos: true }).then(({ tokens }) => console.log(tokens.length));`;
  expect(await runScript(body, { folder })).toEqual(cleanExit("200\n"));
});

test("import and require give the same exports", async () => {
  const source = `
    import * as imported from "mlx-inference";
    import { createRequire } from "node:module";
    const required = createRequire(${JSON.stringify(`${ROOT}/`)})("mlx-inference");
    console.log(Object.keys(required).filter((name) => imported[name] === required[name]).sort().join());
    await imported.loadModel(1).catch((error) => console.log(error instanceof required.InferenceError));`;
  expect(await startNode(["--input-type=module", "-e", source]).ended).toEqual(
    cleanExit(
      "InferenceError,Tensor,convert,detectSpeech,download,estimate,formatTranscript,listModels,loadEmbedder,loadModel,loadReranker,loadTranscriber,removeModel,systemInfo,tool\ntrue\n",
    ),
  );
});

describe("workers", () => {
  const PORT = 'const { parentPort } = require("node:worker_threads");';
  const ANSWER = 'String((await model.generate("Hi", { maxTokens: 5, ignoreEos: true })).tokens)';
  const inWorker = (body: string) => script(PORT + body, { folder });
  const sources = {
    answering: inWorker(`const model = await loadModel(folder); parentPort.postMessage(${ANSWER});`),
    streaming: inWorker(midStream("parentPort.postMessage(0)")),
    loading: inWorker(
      "loadModel(folder, { onProgress: () => parentPort.postMessage(0) }); setInterval(() => {}, 1e3);",
    ),
    exiting: inWorker(midStream("process.exit(3)")),
  };
  const PRELUDE = `
    const { once } = require("node:events");
    const start = (source) => new (require("node:worker_threads").Worker)(source, { eval: true, execArgv: [] });
    const finish = async (worker) => (await Promise.all([once(worker, "message"), once(worker, "exit")]))[0][0];
    const interrupt = (worker) => once(worker, "message").then(() => worker.terminate());`;
  const run = (body: string) => runScript(PRELUDE + body, { folder, ...sources });

  test("start, end and are terminated beside a main thread that goes on", async () => {
    const outcome = await run(`
      const model = await loadModel(folder);
      const answers = [${ANSWER}, await finish(start(answering))];
      for (let round = 0; round < 2; round++) {
        const others = Promise.all([interrupt(start(streaming)), interrupt(start(loading)), once(start(exiting), "exit")]);
        answers.push(await finish(start(answering)), ${ANSWER});
        await others;
      }
      answers.push(${ANSWER});
      console.log(answers.length, new Set(answers).size);`);
    expect(outcome).toEqual(cleanExit("7 1\n"));
  });

  test("may be the only users, one after another", async () => {
    const outcome = await run(`
      const first = await finish(start(answering));
      await interrupt(start(streaming));
      console.log(first === (await finish(start(answering))));`);
    expect(outcome).toEqual(cleanExit("true\n"));
  });

  test("a terminated worker's calls stop", async () => {
    const outcome = await run(`
      await interrupt(start(streaming));
      let used = Infinity;
      for (let i = 0; i < 10 && used > 20_000; i++) {
        const before = process.cpuUsage();
        await new Promise((wake) => setTimeout(wake, 200));
        const { user, system } = process.cpuUsage(before);
        used = user + system;
      }
      console.log(used <= 20_000);`);
    expect(outcome).toEqual(cleanExit("true\n"));
  });

  test("the main thread may exit while the only user is mid-stream or mid-load", async () => {
    for (let round = 0; round < 2; round++) {
      const exit = (source: string) => run(`await once(start(${source}), "message"); process.exit(7);`);
      expect(await Promise.all([exit("streaming"), exit("loading")])).toEqual([cleanExit("", 7), cleanExit("", 7)]);
    }
  });
});
