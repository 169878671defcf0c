// The main thread never loads the library. Nothing is disposed of, and every thread but one ends by itself.

const { once } = require("node:events");
const { isMainThread, parentPort, Worker, workerData } = require("node:worker_threads");
const { EMBEDDER, exercise } = require("./exercise.cjs");

const jobs = {
  exercise,
  async embed({ loadEmbedder }) {
    return (await (await loadEmbedder(EMBEDDER)).embed("word")).join();
  },
  async busy({ loadEmbedder }) {
    const embedder = await loadEmbedder(EMBEDDER);
    const texts = Array.from({ length: 5000 }, (_, i) => `${i} and some more words `.repeat(20));
    setTimeout(() => parentPort.postMessage("busy"), 500);
    await embedder.embed(texts);
  },
};

const start = (job) => new Worker(__filename, { workerData: job });
const finish = async (worker) => (await Promise.all([once(worker, "message"), once(worker, "exit")]))[0][0];

async function main() {
  const vectors = [await finish(start("embed")), await finish(start("embed"))];
  const busy = start("busy");
  await once(busy, "message");
  const survivor = finish(start("exercise"));
  await new Promise((wake) => setTimeout(wake, 500));
  const terminated = await busy.terminate();
  const result = await survivor;
  vectors.push(await finish(start("embed")));
  console.log(JSON.stringify({ result, terminated, distinctVectors: new Set(vectors).size }));
}

if (isMainThread) main();
else jobs[workerData](require("mlx-inference")).then((result) => parentPort.postMessage(result));
