// Joins this process to MLX's group of ranks, and loads its share.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { openSync, unlinkSync, writeSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { LoadSpec, NativeShare } from "../addon/loading.js";
import { InferenceError } from "../errors.js";
import { runJob } from "../native.js";
import type { Roster } from "./messages.js";

const JOIN_SECONDS = 40;

/** MLX has to be told its port, and its peers too, before it listens. */
export async function freeAddress(host: string): Promise<string> {
  const server = createServer().listen(0, host);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  server.close();
  return `${host}:${port}`;
}

/** A path that serves while this process lives, and leaves nothing behind when it is killed. */
function jsonFile(value: unknown): string {
  const path = join(tmpdir(), `mlx-inference-${randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  writeSync(descriptor, JSON.stringify(value), 0);
  return `/dev/fd/${descriptor}`;
}

function environmentOf({ transport, addresses, devices }: Roster): Record<string, string | undefined> {
  if (transport === "ring") return { MLX_HOSTFILE: jsonFile(addresses.map((address) => [address])) };
  if (transport === "jaccl") return { MLX_IBV_DEVICES: jsonFile(devices), MLX_JACCL_COORDINATOR: addresses[0] };
  const [host, port] = `${addresses[0]}`.split(":");
  return { NCCL_HOST_IP: host, NCCL_PORT: port, MLX_WORLD_SIZE: `${addresses.length}` };
}

async function joinGroup(roster: Roster): Promise<void> {
  Object.assign(process.env, environmentOf(roster), { MLX_RANK: `${roster.rank}` });
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise((_, reject) => {
    const message =
      `The machines did not all connect within ${JOIN_SECONDS} s. Each of ${roster.addresses.join(", ")} must be ` +
      "able to reach the next, and the last the first. Check the routes and the firewalls.";
    timer = setTimeout(() => reject(new InferenceError("CLUSTER_FAILED", message)), JOIN_SECONDS * 1000);
  });
  await Promise.race([runJob((addon, address) => addon.joinCluster(...address, roster.transport)), late]);
  clearTimeout(timer);
}

export async function loadShare(roster: Roster, spec: LoadSpec, onProgress?: (bytes: unknown) => void) {
  await joinGroup(roster);
  return runJob<NativeShare, unknown>((addon, address) => addon.loadModel(...address, { ...spec, cluster: roster }), {
    onProgress,
  });
}
