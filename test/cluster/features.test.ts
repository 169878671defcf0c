import { join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import { SECRET_VARIABLE } from "../../lib/cluster/options.js";
import { estimate, type LoadProgress, loadModel, type Model } from "../../lib/index.js";
import { MAIN } from "../cli/support.js";
import { bytesOf, tiny } from "../media/support.js";
import { startNode } from "../model/child.js";
import { begin, checkpoint, ENDLESS, lastLogits, newFolder, open, relativeError, share } from "../model/support.js";
import { FLOAT16_CACHE } from "../model/tolerances.js";
import { failure, ROOT } from "../support.js";
import { randomCheckpoint } from "./checkpoints.js";
import {
  expectSameReply,
  GREEDY,
  listen,
  on,
  openSplit,
  ranksOf,
  SECRET,
  tokens,
  untilGone,
  worker,
} from "./support.js";

const HI = [{ role: "user", content: "Hi" }] as const;

describe.each([
  ["dense", "tensor", "mlx", FLOAT16_CACHE],
  ["hybrid", "pipeline", "", 0],
] as const)("a %s model split by %s, with the kernels %j", async (kind, split, kernels, slack) => {
  const source = randomCheckpoint(kind);
  const other = await listen();
  afterAll(() => other.close());
  const whole = await share(source, { kernels, threads: 1 });
  const model = await share(source, { kernels, ...on([other.address], split) });
  const both = async <T>(use: (one: Model) => Promise<T>) => [await use(model), await use(whole)] as const;

  test("reuses prefixes, and branches from them", async () => {
    const [got, wanted] = await both(async (one) => {
      const options = { ...GREEDY, maxTokens: 3 };
      const first = await one.generate(tokens(1, 150), options);
      const ask = (seed: number) =>
        one.generate(Uint32Array.of(...tokens(1, 150), ...first.tokens, ...tokens(seed, 9)), options);
      return [first, await ask(2), await ask(3)];
    });
    for (const [i, reply] of got.entries()) expectSameReply(reply, wanted[i], slack);
    expect(got[2].usage.cachedTokens).toBe(wanted[2].usage.cachedTokens);
    expect(got[2].usage.cachedTokens).toBeGreaterThanOrEqual(150);
  });

  test("keeps to a schema, and calls tools in a chat", async () => {
    const schema = { type: "object", properties: { answer: { type: "boolean" } }, required: ["answer"] };
    const [got, wanted] = await both((one) => one.generate([...HI], { temperature: 0, schema, maxTokens: 60 }));
    expect(got.object).toEqual({ answer: expect.any(Boolean) });
    expect(got.text).toBe(wanted.text);
    const tools = { ring: { description: "Rings.", parameters: schema } };
    const reply = await model
      .chat()
      .send("Hi", { temperature: 0, tools, toolChoice: "required", parallelToolCalls: false, maxTokens: 200 });
    expect(reply.toolCalls).toMatchObject([{ name: "ring", arguments: { answer: expect.any(Boolean) } }]);
  });

  test("searches beams, and scores", async () => {
    const [got, wanted] = await both(async (one) => ({
      beams: (await one.generate(tokens(4, 12), { beams: { width: 3 }, maxTokens: 4, ...ENDLESS })).alternatives.map(
        ({ text }) => text,
      ),
      scores: await one.score(tokens(4, 12), ["yes", "not at all"]),
    }));
    expect(got.beams).toEqual(wanted.beams);
    for (const [i, { logprob, tokens: count }] of wanted.scores.entries()) {
      expect(Math.abs(got.scores[i].logprob - logprob)).toBeLessThanOrEqual(count * slack);
    }
  });

  test("has sessions that fork, rewind, and are saved", async () => {
    const [got, wanted] = await both(async (one) => {
      const session = one.session();
      const rows = [await lastLogits(session, tokens(5, 20))];
      const fork = await session.fork();
      await session.rewind(7);
      rows.push(await lastLogits(session, [1, 2]), await lastLogits(fork, [3]));
      const path = join(newFolder(), "saved");
      await fork.save(path);
      await Promise.all([session.dispose(), fork.dispose()]);
      return [...rows, await lastLogits(await one.loadSession(path), [4])];
    });
    expect(relativeError(got, wanted)).toBeLessThanOrEqual(slack);
  });

  test("goes on after an abort, and counts its calls", async () => {
    const stopping = new AbortController();
    const reader = await begin(model.stream(tokens(6, 5), { ...ENDLESS, signal: stopping.signal }));
    expect(model.stats()).toMatchObject({ activeRequests: 1, queuedRequests: 0 });
    stopping.abort(new Error("Enough."));
    await expect(async () => {
      while (!(await reader.next()).done);
    }).rejects.toThrow("Enough.");
    const [got, wanted] = await both((one) => one.generate(tokens(7, 5), { ...GREEDY, maxTokens: 3 }));
    expectSameReply(got, wanted, slack);
    await expect(model.loadAdapter(source)).rejects.toMatchObject(
      failure("UNSUPPORTED", "adapter is not supported with a cluster"),
    );
  });
});

test("a second model's trees of drafts are verified on every rank", async () => {
  const source = checkpoint("llama-f32");
  const draft = { source: checkpoint("llama-rope-linear"), depth: 2, tree: true };
  const options = { ...GREEDY, maxTokens: 24 };
  const model = await openSplit(source, 2, "pipeline", { draft });
  const reply = await model.generate(tokens(1, 30), options);
  expectSameReply(reply, await (await open(source, { draft })).generate(tokens(1, 30), options), 0);
  expect(reply.usage.acceptedTokens).toBeGreaterThan(0);
  // More than chains of two could hold.
  expect(reply.usage.draftedTokens).toBeGreaterThan(2 * model.stats().cluster.steps);
});

test("a model that sees takes only text, and diffusion and heads for drafts are refused", async () => {
  const hosts = [await worker()];
  const model = await open(tiny("gemma3"), on(hosts));
  expect(model.info.inputs).toEqual(["text"]);
  const content = [{ type: "image", image: bytesOf("house.jpg") }] as const;
  await expect(model.generate([{ role: "user", content }])).rejects.toMatchObject(failure("UNSUPPORTED", "cluster"));
  await model.dispose();
  await expect(model.generate("Hi")).rejects.toMatchObject(failure("DISPOSED", "disposed"));

  await expect(open(checkpoint("../diffusion"), on(hosts))).rejects.toMatchObject(
    failure("UNSUPPORTED", "diffusion model cannot"),
  );
  const draft = { source: join(ROOT, "test/fixtures/drafters/qwen3_5-mtp-split") };
  await expect(open(checkpoint("qwen3_5"), { ...on(hosts), draft })).rejects.toMatchObject(
    failure("UNSUPPORTED", "drafter reads"),
  );
});

test("a load reports its progress, and can be aborted", async () => {
  const stopping = new AbortController();
  const seen: LoadProgress[] = [];
  const onProgress = (progress: LoadProgress) => seen.push(progress) && stopping.abort(new Error("Enough."));
  await expect(
    openSplit(checkpoint("llama-f32"), 2, "tensor", { onProgress, signal: stopping.signal }),
  ).rejects.toThrow("Enough.");
  expect(seen).toEqual([{ phase: "load", loadedBytes: seen[0].totalBytes, totalBytes: expect.any(Number) }]);
  await untilGone(ranksOf(process.pid));
});

const hosts = ["127.0.0.1:1"];

test.each([
  [{ hosts: [] }, {}, "INVALID_ARGUMENT", "at least one worker"],
  [{ hosts: ["[::1]:7070"] }, {}, "INVALID_ARGUMENT", "hosts[0] must be a name or an IPv4 address"],
  [{ hosts: ["127.0.0.1", "127.0.0.1:7070"] }, {}, "INVALID_ARGUMENT", "twice"],
  [{ hosts: Array(16).fill("127.0.0.1") }, {}, "INVALID_ARGUMENT", "at most 15"],
  [{ hosts, secret: "short" }, {}, "INVALID_ARGUMENT", /^secret must be a secret of 16 characters(?!.*short)/],
  [{ hosts, secret: undefined }, {}, "INVALID_ARGUMENT", SECRET_VARIABLE],
  [{ hosts, split: "rows" }, {}, "INVALID_ARGUMENT", "split must be"],
  [{ hosts, transport: "jaccl" }, {}, "INVALID_ARGUMENT", "2 rows of 2"],
  [{ hosts, devices: [] }, {}, "INVALID_ARGUMENT", "devices is for"],
  [{ hosts, transport: "nccl", split: "pipeline" }, {}, "UNSUPPORTED", "NCCL"],
  [{ hosts }, { experts: { cacheBytes: 1e6 } }, "UNSUPPORTED", "experts is not supported with a cluster"],
  [{ hosts }, { prefixCache: { dir: "prefixes" } }, "UNSUPPORTED", "prefixCache is not supported with a cluster"],
])("bad options %# are refused at once", async (cluster, others, code, message) => {
  const options = { cluster: { secret: SECRET, ...cluster }, ...others };
  await expect(loadModel("nowhere", options as never)).rejects.toMatchObject(failure(code, message));
});

test("estimate refuses a cluster", async () => {
  await expect(estimate("nowhere", on(hosts))).rejects.toMatchObject(failure("UNSUPPORTED", "cluster"));
});

test("serve --hosts answers from a cluster, and with 503 once a worker is gone", async () => {
  const other = await listen();
  const args = [`tiny=${checkpoint("llama-f32")}`, "--port", "0", "--hosts", other.address, "--split", "pipeline"];
  const child = startNode([MAIN, "serve", ...args], { [SECRET_VARIABLE]: SECRET });
  const url = await vi.waitUntil(() => /http\S+/.exec(child.output.stdout)?.[0], { timeout: 30_000 });
  const body = JSON.stringify({ model: "tiny", messages: HI, max_tokens: 3, ignore_eos: true });
  const ask = () =>
    fetch(`${url}/chat/completions`, { method: "POST", headers: { "content-type": "application/json" }, body });
  expect(await (await ask()).json()).toMatchObject({ usage: { completion_tokens: 3 } });
  await other.close();
  const refused = await ask();
  expect(refused.status).toBe(503);
  expect(await refused.json()).toMatchObject({
    error: { code: "cluster_failed", message: expect.stringContaining(other.address) },
  });
  child.process.kill("SIGTERM");
  expect((await child.ended).code).toBe(0);
});
