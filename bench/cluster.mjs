// What a cluster sends for each token, as Linux counts it on MLX's sockets, and how its replies compare with one process's.
//
//   node bench/cluster.mjs <model> --ranks 2 --split tensor [--quantize 8] [--namespaces]
//
// It needs iproute2. With --namespaces it needs root too, and gives each rank a network of its own behind a bridge.

import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { loadModel } from "../dist/index.mjs";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const QUESTION = [{ role: "user", content: "Why is the sky blue?" }];
const TOKENS = 32;

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: {
    ranks: { type: "string", default: "2" },
    split: { type: "string", default: "tensor" },
    quantize: { type: "string" },
    namespaces: { type: "boolean" },
    // The start of the names of namespaces that are there already. This process is in the first.
    within: { type: "string" },
  },
});
const [source] = positionals;
const ranks = Array.from({ length: Number(values.ranks) }, (_, rank) => rank);
const ip = (line) => execFileSync("ip", line.split(" "), { encoding: "utf8" });
const hostOf = (rank) => (values.within ? `192.0.2.${rank + 1}` : "127.0.0.1");
const commandIn = (rank, ...command) =>
  values.within ? ["ip", "netns", "exec", values.within + rank, ...command] : command;

function runInNamespaces() {
  const prefix = `mlx${process.pid}-`;
  const made = [];
  try {
    for (const name of ["hub", ...ranks]) {
      ip(`netns add ${prefix}${name}`);
      made.push(prefix + name);
    }
    ip(`-n ${prefix}hub link add name hub up type bridge`);
    for (const rank of ranks) {
      ip(`-n ${prefix}hub link add name port${rank} type veth peer name eth0 netns ${prefix}${rank}`);
      ip(`-n ${prefix}hub link set port${rank} master hub up`);
      ip(`-n ${prefix}${rank} address add 192.0.2.${rank + 1}/24 dev eth0`);
      ip(`-n ${prefix}${rank} link set eth0 up`);
    }
    const args = process.argv.slice(1).filter((arg) => arg !== "--namespaces");
    execFileSync("ip", ["netns", "exec", `${prefix}0`, process.execPath, ...args, "--within", prefix], {
      stdio: "inherit",
    });
  } finally {
    for (const name of made) ip(`netns delete ${name}`);
  }
}

async function startWorker(rank, secret) {
  const [program, ...args] = commandIn(
    rank,
    process.execPath,
    MAIN,
    "worker",
    "--listen",
    `${hostOf(rank)}:0`,
    "--threads",
    "1",
  );
  const env = { ...process.env, MLX_INFERENCE_CLUSTER_SECRET: secret };
  const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "ignore"] });
  process.on("exit", () => child.kill());
  const [line] = await once(child.stdout, "data");
  return { child, host: `${line}`.trim().split(" ").at(-1) };
}

/** What the ranks under these parents have sent so far, but for the heartbeats to the workers. */
function sentBy(parents, hosts) {
  return parents.map((parent, rank) => {
    const children = execFileSync("ps", ["-o", "pid=,args=", "--ppid", `${parent}`], { encoding: "utf8" });
    const pid = /(\d+) mlx-inference rank/.exec(children)[1];
    const [program, ...args] = commandIn(rank, "ss", "-tinpHO");
    const sockets = execFileSync(program, args, { encoding: "utf8" })
      .split("\n")
      .filter((line) => line.includes(`pid=${pid},`) && !hosts.some((host) => line.includes(`${host} `)));
    const sum = (key) =>
      sockets.reduce((all, line) => all + Number(new RegExp(` ${key}:(\\d+)`).exec(line)?.[1] ?? 0), 0);
    return { bytes: sum("bytes_sent") - sum("bytes_retrans"), segments: sum("data_segs_out") };
  });
}

async function measure() {
  const options = {
    quantize: values.quantize && Number(values.quantize),
    threads: 1,
    draft: false,
    offline: true,
  };
  const ask = (model, maxTokens) =>
    model.generate(QUESTION, { maxTokens, temperature: 0, ignoreEos: true, logprobs: 2 });
  const whole = await loadModel(source, options);
  const expected = await ask(whole, TOKENS + 1);
  await whole.dispose();

  const secret = randomBytes(16).toString("hex");
  const workers = await Promise.all(ranks.slice(1).map((rank) => startWorker(rank, secret)));
  const hosts = workers.map(({ host }) => host);
  const model = await loadModel(source, { ...options, cluster: { hosts, secret, split: values.split } });
  const count = async () => {
    // Until the workers have been let rest, and a heartbeat has brought the stats.
    await sleep(1000);
    return { ...model.stats().cluster, sent: sentBy([process.pid, ...workers.map(({ child }) => child.pid)], hosts) };
  };
  // With the prompt cached, the second reply costs what the first did, and its further tokens.
  await ask(model, 1);
  const before = await count();
  await ask(model, 1);
  const between = await count();
  const reply = await ask(model, TOKENS + 1);
  const after = await count();
  const each = (read) => (read(after) - 2 * read(between) + read(before)) / TOKENS;

  const parting = reply.tokens.findIndex((token, i) => token !== expected.tokens[i]);
  const same = parting < 0 ? reply.tokens.length : parting;
  const [best, second] = expected.logprobs[parting]?.top ?? [];
  const moves = reply.logprobs.slice(0, same).map(({ logprob }, i) => Math.abs(logprob - expected.logprobs[i].logprob));
  console.log(
    JSON.stringify({
      hosts,
      sameTokens: `${same} of ${reply.tokens.length}`,
      gapWhereTheyPart: best && best.logprob - second.logprob,
      largestLogprobChange: Math.max(...moves),
      wholeWeightBytes: whole.info.weightBytes,
      weightBytes: model.info.ranks.map(({ weightBytes }) => weightBytes),
      layers: model.info.ranks.map(({ layers }) => layers),
      eachToken: {
        exchanges: each(({ exchanges }) => exchanges),
        exchangedBytes: each(({ exchangedBytes }) => exchangedBytes),
        sentBytes: ranks.map((rank) => each(({ sent }) => sent[rank].bytes)),
        sentSegments: ranks.map((rank) => each(({ sent }) => sent[rank].segments)),
      },
    }),
  );
  await model.dispose();
  for (const { child } of workers) child.kill();
}

if (values.namespaces) runInNamespaces();
else await measure();
