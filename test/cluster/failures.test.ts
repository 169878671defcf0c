import { expect, test, vi } from "vitest";
import type { Model } from "../../lib/index.js";
import { cleanExit, runScript, script, startNode } from "../model/child.js";
import { begin, drain, ENDLESS, open } from "../model/support.js";
import { failure } from "../support.js";
import { randomCheckpoint } from "./checkpoints.js";
import { on, processes, ranksOf, tokens, untilGone, worker, workerProcess } from "./support.js";

const source = randomCheckpoint("dense");
const DEADLINE_MS = 10_000;

async function expectFailure(model: Model, call: Promise<unknown>, naming: string) {
  const started = performance.now();
  await expect(call).rejects.toMatchObject(failure("CLUSTER_FAILED", naming));
  expect(performance.now() - started).toBeLessThan(DEADLINE_MS);
  await expect(model.generate("Hi")).rejects.toMatchObject(failure("CLUSTER_FAILED", naming));
  await model.dispose();
}

const reply = (model: Model) => begin(model.stream(tokens(1, 5), ENDLESS));

test("a rank that dies is the one that is named, and the workers take the next job", async () => {
  const victim = await workerProcess();
  const hosts = [await worker(), victim.host, await worker()];
  const model = await open(source, on(hosts, "pipeline"));
  const reader = await reply(model);
  const ranks = [...ranksOf(process.pid), ...ranksOf(victim.pid)];
  expect(ranks).toHaveLength(4);
  process.kill(ranks[3], "SIGKILL");
  await expectFailure(model, drain(reader), `The worker ${victim.host} failed: Its process ended with SIGKILL`);
  await untilGone(ranks);

  const next = await open(source, on([victim.host]));
  const again = await reply(next);
  const orphans = ranksOf(victim.pid);
  victim.process.kill("SIGKILL");
  await expectFailure(next, drain(again), `The worker ${victim.host} `);
  await untilGone(orphans);
});

// At once, since each takes five seconds.
test("a stopped worker, a stopped rank and a stopped rank 0 all fail their calls in time", async () => {
  const [first, second, third] = await Promise.all([workerProcess(), workerProcess(), workerProcess()]);
  const last = await open(source, on([third.host]));
  const [leader] = ranksOf(process.pid);
  const models = [...(await Promise.all([first, second].map(({ host }) => open(source, on([host]))))), last];
  const ranks = [process.pid, first.pid, second.pid, third.pid].flatMap(ranksOf);
  const readers = await Promise.all(models.map(reply));
  for (const pid of [first.pid, ...ranksOf(first.pid), ...ranksOf(second.pid), leader]) process.kill(pid, "SIGSTOP");
  const namings = [
    `The worker ${first.host} has been silent`,
    `The worker ${second.host} failed: Its process has been silent`,
    "this machine's share of the model has been silent",
  ];
  await Promise.all(models.map((model, i) => expectFailure(model, drain(readers[i]), namings[i])));
  process.kill(first.pid, "SIGCONT");
  await untilGone(ranks);
});

test("an idle cluster neither spins nor keeps the app alive, and no rank outlives an app that is killed", async () => {
  const options = on([await worker()]);
  const load = `const model = await loadModel(source, options); await model.generate("Hi", { maxTokens: 2 });`;
  expect(await runScript(`${load} globalThis.kept = model;`, { source, options })).toEqual(cleanExit());

  const body = `${load} console.log("idle"); process.stdin.once("data", () => model.generate("Hi", { ignoreEos: true }));`;
  const app = startNode(["-e", script(body, { source, options })]);
  await vi.waitUntil(() => app.output.stdout, { timeout: 30_000 });
  const ranks = [...ranksOf(app.process.pid as number), ...ranksOf(process.pid)];
  expect(ranks).toHaveLength(2);
  const busyThreads = () => processes(true).filter(({ pid, running }) => running && ranks.includes(pid)).length;
  await vi.waitFor(() => expect([busyThreads(), busyThreads(), busyThreads()]).toEqual([0, 0, 0]), DEADLINE_MS);
  app.process.stdin.write("\n");
  await vi.waitUntil(busyThreads, DEADLINE_MS);
  app.process.kill("SIGKILL");
  await untilGone(ranks);
});
