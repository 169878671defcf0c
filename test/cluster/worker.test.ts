// What a worker takes, and what it refuses.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { MAX_MESSAGE_BYTES, MAX_MESSAGES_A_SECOND, proofOf } from "../../lib/cluster/link.js";
import { RELEASE } from "../../lib/cluster/messages.js";
import { parseAddress, SECRET_VARIABLE } from "../../lib/cluster/options.js";
import { MAX_CONNECTIONS, MAX_WRONG_SECRETS } from "../../lib/cluster/worker.js";
import { cli, MAIN } from "../cli/support.js";
import { startNode } from "../model/child.js";
import { editWeights, open } from "../model/support.js";
import { failure } from "../support.js";
import { randomCheckpoint } from "./checkpoints.js";
import { listen, on, SECRET, worker, workerProcess } from "./support.js";

const source = randomCheckpoint("dense");

/** Rank 0's side, by hand. `next` gives the next message that is no beat, or undefined once the worker has hung up. */
function client(address: string) {
  const socket = connect(parseAddress(address, "address"));
  onTestFinished(() => void socket.destroy());
  const reader = createInterface(socket).on("error", () => {});
  socket.on("close", () => reader.close());
  const lines = reader[Symbol.asyncIterator]();
  const next = async (): Promise<Record<string, string> | undefined> => {
    const { value } = await lines.next().catch(() => ({ value: undefined }));
    const message = value && JSON.parse(value);
    return message?.type === "beat" ? next() : message;
  };
  const send = (message: object) => socket.write(`${JSON.stringify(message)}\n`);
  const greet = async (secret = SECRET, release = RELEASE) => {
    const hello = await next();
    if (hello?.type !== "hello") return hello;
    send({ type: "proof", nonce: "n", proof: proofOf(secret, "leader", hello.nonce, "n"), release });
    return next();
  };
  return { socket, next, send, greet };
}

test("a load is refused for a wrong secret, for other weights, and for too little memory", async () => {
  const host = await worker();
  const wrong = { cluster: { hosts: [host], secret: "not the secret of these tests" } };
  await expect(open(source, wrong)).rejects.toMatchObject(
    failure("ACCESS_DENIED", `${host} failed: It has another secret`),
  );

  const name = "model.layers.0.mlp.up_proj.weight";
  const tuned = await editWeights(randomCheckpoint("dense"), (weights) => ({
    ...weights,
    [name]: weights[name].mul(1.001),
  }));
  const other = await worker({ source: tuned });
  await expect(open(source, on([other], "pipeline"))).rejects.toMatchObject(
    failure("INVALID_MODEL", `The worker ${other} has other weights`),
  );

  const small = await worker({ options: { memoryLimit: 1e6 } });
  await expect(open(source, on([small]))).rejects.toMatchObject(failure("OUT_OF_MEMORY", `The worker ${small} `));
});

test("a load is refused for other kernels, and for a transport that MLX lacks", async () => {
  const { host } = await workerProcess();
  const refusal = failure("UNSUPPORTED", /^The worker .* but the first machine runs MLX .* with the kernels mlx/);
  await expect(open(source, { ...on([host]), kernels: "mlx" })).rejects.toMatchObject(refusal);
  const cluster = { hosts: [host], secret: SECRET, transport: "nccl" } as const;
  await expect(open(source, { cluster })).rejects.toMatchObject(failure("UNSUPPORTED", '"nccl" is not available'));
});

test("a load is refused if nothing listens, or something that does not know the secret", async () => {
  const gone = await listen();
  await gone.close();
  await expect(open(source, on([gone.address]))).rejects.toMatchObject(
    failure("CLUSTER_FAILED", `${gone.address} cannot be reached`),
  );

  let heard = "";
  const impostor = createServer((socket) => {
    socket.on("error", () => {}).write('{"type":"hello","nonce":"n"}\n');
    socket.on("data", (bytes) => {
      heard += bytes;
      socket.write(`${JSON.stringify({ type: "welcome", proof: JSON.parse(heard).proof })}\n`);
    });
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void impostor.close());
  await once(impostor, "listening");
  const hosts = [`127.0.0.1:${(impostor.address() as AddressInfo).port}`];
  await expect(open(source, on(hosts))).rejects.toMatchObject(failure("ACCESS_DENIED", "did not prove"));
  expect(heard).not.toMatch(new RegExp(`${SECRET}|"job"`));
});

test("it refuses another version, a job before the secret, a job that sets its folders, and a second job", async () => {
  const host = await worker();
  expect(await client(host).greet(SECRET, "0.0.0")).toMatchObject({
    code: "UNSUPPORTED",
    message: expect.stringContaining("runs 0.0.0"),
  });
  const job = { type: "job", source, options: { cacheDir: "elsewhere" } };
  const [stranger, first, second] = [client(host), client(host), client(host)];
  await stranger.next();
  stranger.send(job);
  expect(await stranger.next()).toMatchObject({ code: "ACCESS_DENIED" });
  await Promise.all([first.greet(), second.greet()]);
  first.send(job);
  expect(await first.next()).toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining('no option "cacheDir"'),
  });
  second.send(job);
  expect(await second.next()).toMatchObject({ code: "QUEUE_FULL" });
});

test.each([
  ["a long message", "x".repeat(MAX_MESSAGE_BYTES + 1)],
  ["another protocol", "GET / HTTP/1.1\r\n"],
  ["a flood", '{"type":"beat"}\n'.repeat(MAX_MESSAGES_A_SECOND + 1)],
])("it hangs up at once on %s", async (_, text) => {
  const { socket, next, greet } = client(await worker());
  expect(await greet()).toMatchObject({ type: "welcome" });
  const started = performance.now();
  socket.write(text);
  expect(await next()).toBeUndefined();
  expect(performance.now() - started).toBeLessThan(3000);
});

test("it limits wrong secrets and connections", async () => {
  const host = await worker();
  for (let i = 0; i < MAX_WRONG_SECRETS; i++)
    expect((await client(host).greet("wrong"))?.message).toContain("another secret");
  expect((await client(host).greet())?.message).toContain("too many wrong secrets");

  const crowded = await worker();
  for (let i = 0; i < MAX_CONNECTIONS; i++) expect(await client(crowded).next()).toMatchObject({ type: "hello" });
  expect(await client(crowded).next()).toBeUndefined();
});

test.runIf(process.platform === "linux")("it listens only on its address", async () => {
  const { port } = parseAddress(await worker({ host: "127.0.0.2" }), "address");
  const listening = readFileSync("/proc/net/tcp", "utf8").matchAll(/: (\w{8}):(\w{4}) 00000000:0000 0A/g);
  expect([...listening].filter(([, , own]) => parseInt(own, 16) === port).map(([, host]) => host)).toEqual([
    "0200007F",
  ]);
});

test("the command needs an address and a secret", async () => {
  expect(await cli("worker")).toMatchObject({ code: 2, stderr: expect.stringContaining("Pass --listen") });
  const child = startNode([MAIN, "worker", "--listen", "127.0.0.1:0"], { [SECRET_VARIABLE]: "" });
  expect(await child.ended).toMatchObject({ code: 2, stderr: expect.stringContaining(SECRET_VARIABLE) });
});
