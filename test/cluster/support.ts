import { execFileSync } from "node:child_process";
import { expect, onTestFinished, vi } from "vitest";
import { SECRET_VARIABLE } from "../../lib/cluster/options.js";
import { startWorker, type WorkerOptions } from "../../lib/cluster/worker.js";
import type { ClusterOptions, Model, Reply } from "../../lib/index.js";
import { MAIN } from "../cli/support.js";
import { startNode } from "../model/child.js";
import { type load, open } from "../model/support.js";
import { seeded } from "../support.js";

export const SECRET = "a secret for these tests";
export const GREEDY = { temperature: 0, ignoreEos: true, logprobs: 2 } as const;

export function tokens(seed: number, length: number): Uint32Array {
  const { below } = seeded(seed);
  return Uint32Array.from({ length }, () => below(290));
}

/** A worker within this process. Its ranks are children all the same. */
export const listen = (options: Partial<WorkerOptions> = {}) =>
  startWorker({ host: "127.0.0.1", port: 0, secret: SECRET, options: { threads: 1 }, ...options });

export async function worker(options?: Partial<WorkerOptions>): Promise<string> {
  const running = await listen(options);
  onTestFinished(() => running.close());
  return running.address;
}

/** `mlx-inference worker`. */
export async function workerProcess() {
  const child = startNode([MAIN, "worker", "--listen", "127.0.0.1:0", "--threads", "1"], {
    [SECRET_VARIABLE]: SECRET,
  });
  const host = await vi.waitUntil(() => /job at (\S+)\n/.exec(child.output.stdout)?.[1], { timeout: 30_000 });
  return { ...child, host, pid: child.process.pid as number };
}

export type Options = NonNullable<Parameters<typeof load>[1]>;

export const on = (hosts: string[], split?: ClusterOptions["split"]): Options => ({
  threads: 1,
  cluster: { hosts, split, secret: SECRET },
});

export async function openSplit(source: string, ranks: number, split: ClusterOptions["split"], options: Options = {}) {
  const hosts = await Promise.all(Array.from({ length: ranks - 1 }, () => worker()));
  return open(source, { ...on(hosts, split), ...options });
}

/** The processes that have not ended, though they may be stopped; or on Linux, each of their threads. */
export function processes(threads = false) {
  const all = threads && process.platform === "linux" ? "-AL" : "-A";
  const lines = execFileSync("ps", [all, "-o", "pid=,ppid=,stat=,args="], { encoding: "utf8" }).trim().split("\n");
  return lines
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state]) => !state?.startsWith("Z"))
    .map(([pid, parent, state, ...args]) => ({
      pid: Number(pid),
      parent: Number(parent),
      running: state?.[0] === "R",
      isRank: args[1] === "rank",
    }));
}

export const ranksOf = (owner: number) =>
  processes().flatMap(({ pid, parent, isRank }) => (isRank && parent === owner ? [pid] : []));

export const untilGone = (pids: number[]) =>
  vi.waitFor(() => expect(processes().filter(({ pid }) => pids.includes(pid))).toEqual([]), {
    timeout: 10_000,
    interval: 200,
  });

/** The same tokens, each as likely within `slack`; or the same up to one of two that are tied within twice that. */
export function expectSameReply(actual: Reply, expected: Reply, slack: number): void {
  expect(actual.logprobs).toHaveLength(expected.logprobs?.length ?? NaN);
  for (const [i, wanted] of (expected.logprobs ?? []).entries()) {
    const got = actual.logprobs?.[i];
    if (got?.token !== wanted.token) {
      const rival = wanted.top?.find(({ token }) => token === got?.token);
      return void expect(wanted.logprob - (rival?.logprob ?? -Infinity)).toBeLessThanOrEqual(2 * slack);
    }
    expect(Math.abs(got.logprob - wanted.logprob)).toBeLessThanOrEqual(slack);
  }
}

/** Three replies as one batch. The last prompt crosses a page. */
export const batchOf = (model: Model, maxTokens: number) =>
  Promise.all([5, 19, 140].map((length) => model.generate(tokens(length, length), { ...GREEDY, maxTokens })));
