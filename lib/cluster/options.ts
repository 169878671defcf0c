import { type Check, checkOptions, invalid, isRecord, listOf, nonEmptyString, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";

export const SECRET_VARIABLE = "MLX_INFERENCE_CLUSTER_SECRET";
export const DEFAULT_PORT = 7070;
export const MAX_RANKS = 16;
export const SPLITS = ["tensor", "pipeline"] as const;
export const TRANSPORTS = ["ring", "jaccl", "nccl"] as const;
const MIN_SECRET = 16;

export interface ClusterOptions {
  /** The other machines, each running `mlx-inference worker`: 1 to 15 of "address" or "address:port". IPv4 only. */
  hosts: readonly string[];
  /**
   * "tensor" gives each machine an equal part of every layer, and needs a fast link. "pipeline" gives each a run of
   * layers, sized by its memory. Default "tensor".
   */
  split?: (typeof SPLITS)[number] | undefined;
  /** The workers' secret, of 16 characters or more. Default: MLX_INFERENCE_CLUSTER_SECRET. */
  secret?: string | undefined;
  /** MLX's back end: TCP, RDMA over Thunderbolt, or NVIDIA's, which cannot run a pipeline. Only "ring", the default, has been tested. */
  transport?: (typeof TRANSPORTS)[number] | undefined;
  /** For "jaccl": `devices[i][j]` is the RDMA device by which machine i reaches machine j, or null. This one is 0. */
  devices?: readonly (readonly (string | null)[])[] | undefined;
}

export interface ClusterSettings {
  hosts: string[];
  split: (typeof SPLITS)[number];
  secret: string;
  transport: (typeof TRANSPORTS)[number];
  devices: (string | null)[][] | undefined;
}

const refusal = (message: string) => new InferenceError("INVALID_ARGUMENT", message);

export function parseAddress(value: unknown, name: string, leastPort = 1): { host: string; port: number } {
  const [, host, port = DEFAULT_PORT] = /^([\w.-]{1,253})(?::(\d{1,5}))?$/.exec(nonEmptyString(value, name)) ?? [];
  if (host && +port >= leastPort && +port < 65_536) return { host, port: +port };
  throw invalid(name, 'a name or an IPv4 address, perhaps with a port, such as "10.0.0.2:7070"', value);
}

const address: Check<string> = (value, name) => {
  const { host, port } = parseAddress(value, name);
  return `${host}:${port}`;
};

/** Its errors do not show the value. */
export const checkSecret: Check<string> = (value, name) => {
  if (typeof value === "string" && value.length >= MIN_SECRET) return value;
  throw refusal(
    `${name} must be a secret of ${MIN_SECRET} characters or more, and the same on every machine. ` +
      "`openssl rand -hex 16` makes one.",
  );
};

export const checkDevices = listOf(
  listOf((value, name) => (value === null ? null : nonEmptyString(value, name)), MAX_RANKS),
  MAX_RANKS,
);

const rules = {
  hosts: listOf(address, MAX_RANKS - 1),
  split: oneOf(...SPLITS),
  secret: checkSecret,
  transport: oneOf(...TRANSPORTS),
  devices: checkDevices,
};

export const cluster: Check<ClusterSettings> = (value, name) => {
  if (!isRecord(value)) throw invalid(name, "{ hosts, split }", value);
  const { hosts = [], split = "tensor", transport = "ring", devices, secret } = checkOptions(value, rules, name);
  if (hosts.length === 0) throw refusal(`${name} needs hosts, with the address of at least one worker.`);
  const twice = hosts.find((host, i) => hosts.indexOf(host) < i);
  if (twice) throw refusal(`hosts names ${twice} twice, but a worker runs one share. Start another on its own port.`);
  const size = hosts.length + 1;
  if (transport !== "jaccl" && devices) throw refusal('devices is for the transport "jaccl". Leave it out.');
  if (transport === "jaccl" && !(devices?.length === size && devices.every((row) => row.length === size))) {
    throw refusal(`The transport "jaccl" needs devices, as ${size} rows of ${size}: one for each machine.`);
  }
  if (transport === "nccl" && split === "pipeline") {
    throw new InferenceError("UNSUPPORTED", 'MLX cannot run a pipeline over NCCL. Use "ring", or split: "tensor".');
  }
  const known =
    secret ?? checkSecret(process.env[SECRET_VARIABLE], `The secret of ${name}, or else ${SECRET_VARIABLE},`);
  return { hosts, split, transport, devices, secret: known };
};

export function refuseWithCluster(what: string, advice: string): InferenceError {
  return new InferenceError("UNSUPPORTED", `${what} is not supported with a cluster. ${advice}`);
}
