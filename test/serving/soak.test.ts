import { expect, test } from "vitest";
import type { GenerateOptions, Model, Session } from "../../lib/index.js";
import { collect, lastLogits, newFolder, open } from "../model/support.js";
import { seeded } from "../support.js";
import { essence, idsOf, joined, leastMemory, PAGE, qwen, TOKEN_BYTES } from "./support.js";

const CLIENTS = 10;
const ROUNDS = 4;
const INTERRUPTED = Symbol();

interface Request {
  kind: "generate" | "stream" | "abort" | "leave" | "session";
  prompt: Uint32Array;
  options: GenerateOptions;
  /** When to interrupt, or where to rewind to. */
  chance: number;
}

function requestsOf(seed: number, count: number): Request[] {
  const { below } = seeded(seed);
  const kinds = ["generate", "generate", "stream", "abort", "leave", "session"] as const;
  return Array.from({ length: count }, (_, i) => ({
    kind: kinds[below(kinds.length)] as Request["kind"],
    prompt: joined(idsOf(below(6), below(below(4) ? 140 : 400)), idsOf(100 + below(50), 2 + below(20))),
    options: {
      ...{ seed: i, temperature: below(3) / 2, topK: below(2) * 20, repetitionPenalty: 1 + below(2) / 4 },
      ...{ maxTokens: 1 + below(16), logprobs: 1, stop: below(4) ? [] : ["e"] },
    },
    chance: below(1000) / 1000,
  }));
}

const cutOf = ({ prompt, chance }: Request) => Math.floor(chance * prompt.length);

/** Returns what is to be compared with a solo run. */
async function serve(model: Model, request: Request, lingering: Session[]): Promise<unknown> {
  const { kind, prompt, options, chance } = request;
  if (kind === "generate") return essence(await model.generate(prompt, options));
  if (kind === "stream") return essence((await collect(model.stream(prompt, options))).reply);
  if (kind === "abort") {
    const signal = AbortSignal.timeout(Math.floor(chance * 20));
    return model
      .generate(prompt, { ...options, signal })
      .then(essence, (error) => (error === signal.reason ? INTERRUPTED : Promise.reject(error)));
  }
  if (kind === "leave") {
    let events = Math.floor(chance * 6);
    for await (const _ of model.stream(prompt, { ...options, maxTokens: 100 })) if (events-- === 0) break;
    return INTERRUPTED;
  }
  const parent = model.session();
  (await parent.forward(prompt)).dispose();
  const fork = await parent.fork();
  const doomed = parent.forward(idsOf(7, 40)).catch((error) => expect(error.code).toBe("DISPOSED"));
  await fork.rewind(cutOf(request));
  const [logits] = await Promise.all([lastLogits(fork, [1, 2]), parent.dispose(), doomed]);
  lingering.push(fork);
  if (lingering.length > 4) await lingering.shift()?.dispose();
  return logits;
}

async function solo(model: Model, request: Request): Promise<unknown> {
  if (request.kind !== "session") return essence(await model.generate(request.prompt, request.options));
  const session = model.session();
  return lastLogits(session, joined(request.prompt.subarray(0, cutOf(request)), [1, 2])).finally(() =>
    session.dispose(),
  );
}

test.each([
  { count: 2000, name: "qwen3-bf16", kvCache: {}, tight: false },
  { count: 200, name: "qwen3-sliding", kvCache: { encoding: "int8" }, tight: true },
  { count: 200, name: "qwen3-bf16", kvCache: { layout: "contiguous" }, tight: true },
] as const)(
  "mixed requests equal their solo runs, and memory levels off: %j",
  async ({ count, name, kvCache, tight }) => {
    const folder = qwen(name);
    const common = { device: "cpu", threads: 1, contextLength: 1024, kvCache } as const;
    const maxBytes = 24 * PAGE * TOKEN_BYTES;
    const limits = tight
      ? {
          memoryLimit: await leastMemory(folder, common),
          prefixCache: { maxBytes, dir: newFolder(), maxDiskBytes: 1e6 },
        }
      : { prefixCache: { maxBytes } };
    const model = await open(folder, { ...common, ...limits, maxConcurrency: 6 });
    const alone = await open(folder, { ...common, prefixCache: false });
    const idle = model.stats().memoryBytes;
    const resident: number[] = [];

    for (let round = 0; round < ROUNDS; round++) {
      const queue = requestsOf(round + 1, count / ROUNDS).values();
      const outcomes = new Map<Request, unknown>();
      const lingering: Session[] = [];
      const client = async () => {
        for (const request of queue) outcomes.set(request, await serve(model, request, lingering));
      };
      await Promise.all(Array.from({ length: CLIENTS }, client));
      await Promise.all(lingering.map((session) => session.dispose()));

      const finished = [...outcomes].filter(([, outcome]) => outcome !== INTERRUPTED);
      for (const [request, outcome] of finished) expect(outcome, `${request.kind}`).toEqual(await solo(alone, request));

      const { memoryBytes, prefixCacheBytes, ...calls } = model.stats();
      expect(calls).toEqual({ activeRequests: 0, queuedRequests: 0 });
      expect(prefixCacheBytes).toBeLessThanOrEqual(maxBytes);
      expect(memoryBytes - prefixCacheBytes).toBe(idle);
      const { rss, heapTotal } = process.memoryUsage();
      resident.push(rss - heapTotal);
    }
    // One page leaked by each request of the last two rounds of 2,000 would come to 65 MB.
    expect((resident.at(-1) as number) - (resident[1] as number)).toBeLessThan(25e6);
  },
);
