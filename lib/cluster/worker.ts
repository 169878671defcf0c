// `mlx-inference worker`: takes one job at a time, and runs it in a child process.

import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { InferenceError, messageOf } from "../errors.js";
import { Heartbeat, SILENCE_SECONDS } from "./heartbeat.js";
import { isProof, Link, newNonce, proofOf } from "./link.js";
import {
  type Failure,
  type FromWorker,
  type Job,
  RELEASE,
  type ToFollower,
  type ToWorker,
  type WorkerSettings,
} from "./messages.js";
import { RankProcess } from "./rank-process.js";

export const MAX_CONNECTIONS = 16;
/** An address that has given so many wrong secrets is refused until the period ends. */
export const MAX_WRONG_SECRETS = 5;
const PERIOD_SECONDS = 10;
const MAX_ADDRESSES = 1024;

const BARRED: Failure = {
  code: "ACCESS_DENIED",
  message: `It has had too many wrong secrets from this address. Try again in ${PERIOD_SECONDS} s.`,
};
const BUSY: Failure = {
  code: "QUEUE_FULL",
  message: "It is running another model. Dispose of that, or start another worker.",
};

export interface WorkerOptions extends WorkerSettings {
  host: string;
  port: number;
  secret: string;
  /** Gets a line when a job starts or ends. */
  log?: ((line: string) => void) | undefined;
}

export interface Worker {
  address: string;
  close(): Promise<void>;
}

interface Shared {
  options: WorkerOptions;
  wrongSecrets: Map<string, number>;
  /** Whether a connection has a job. The next one's rank starts when the last one's has given its memory back. */
  busy: boolean;
  freed: Promise<void>;
}

class Connection {
  readonly link: Link<ToWorker, FromWorker>;
  readonly #shared: Shared;
  readonly #peer: string;
  readonly #host: string;
  readonly #nonce = newNonce();
  readonly #heartbeat: Heartbeat;
  #state: "new" | "trusted" | "working" | "ended" = "new";
  #rank: RankProcess<FromWorker, ToFollower> | undefined;

  constructor(socket: Socket, shared: Shared) {
    this.#shared = shared;
    this.#peer = `${socket.remoteAddress}`;
    this.#host = `${socket.localAddress}`;
    this.link = new Link(
      socket,
      (message) => this.#receive(message),
      (what) => this.#end(what),
    );
    this.#heartbeat = new Heartbeat(
      () => this.#state === "working" && this.link.send({ type: "beat" }),
      () => this.link.close(`has been silent for ${SILENCE_SECONDS} s`),
    );
    if ((shared.wrongSecrets.get(this.#peer) ?? 0) >= MAX_WRONG_SECRETS) this.#refuse(BARRED);
    else this.link.send({ type: "hello", nonce: this.#nonce });
  }

  #refuse(failure: Failure): void {
    this.link.send({ type: "failed", ...failure });
    this.link.close(`was told: ${failure.message}`);
  }

  #receive(message: ToWorker): void {
    this.#heartbeat.heard();
    if (this.#state === "new") this.#authenticate(message);
    else if (message.type === "job") this.#shared.busy ? this.#refuse(BUSY) : this.#start(message);
    else if (message.type === "join" || message.type === "wake") this.#rank?.send(message);
  }

  #faultOf(message: ToWorker): Failure | undefined {
    const { options, wrongSecrets } = this.#shared;
    const wrong = wrongSecrets.get(this.#peer) ?? 0;
    if (wrong >= MAX_WRONG_SECRETS) return BARRED;
    if (
      message.type !== "proof" ||
      !isProof(message.proof, proofOf(options.secret, "leader", this.#nonce, message.nonce))
    ) {
      if (wrong || wrongSecrets.size < MAX_ADDRESSES) wrongSecrets.set(this.#peer, wrong + 1);
      return { code: "ACCESS_DENIED", message: "It has another secret. Give every machine the same one." };
    }
    if (message.release === RELEASE) return undefined;
    const fault = `It runs mlx-inference ${RELEASE}, and the first machine runs ${message.release}.`;
    return { code: "UNSUPPORTED", message: `${fault} Install one version on every machine.` };
  }

  #authenticate(message: ToWorker): void {
    const fault = this.#faultOf(message);
    if (fault) {
      this.#refuse(fault);
    } else if (message.type === "proof") {
      this.#state = "trusted";
      this.link.send({
        type: "welcome",
        proof: proofOf(this.#shared.options.secret, "worker", this.#nonce, message.nonce),
      });
    }
  }

  #start({ source, options }: Job): void {
    const shared = this.#shared;
    shared.busy = true;
    this.#state = "working";
    shared.options.log?.(`Loading ${JSON.stringify(source)} for ${this.#peer}.`);
    const lost = (what: string) => {
      const advice = "See whether that machine ran out of memory or was stopped, and load the model again.";
      this.#refuse({ code: "CLUSTER_FAILED", message: `Its process ${what}. ${advice}` });
    };
    shared.freed
      .then(() => {
        if (this.#state !== "working") return;
        const relay = (message: FromWorker) => message.type !== "beat" && this.link.send(message);
        const settings = { source: shared.options.source, options: shared.options.options };
        this.#rank = new RankProcess(relay, lost, () => this.#rank?.send({ type: "beat" }));
        this.#rank.send({ type: "follow", job: { source, options }, settings, host: this.#host });
      })
      .catch((error: unknown) => lost(`did not start (${messageOf(error)})`));
  }

  #end(what: string): void {
    this.#heartbeat.stop();
    if (this.#state === "working") {
      this.#shared.busy = false;
      if (this.#rank) this.#shared.freed = this.#rank.kill();
      this.#shared.options.log?.(`The job has ended: ${this.#peer} ${what.replace(/\.$/, "")}.`);
    }
    this.#state = "ended";
  }
}

export async function startWorker(options: WorkerOptions): Promise<Worker> {
  const shared: Shared = { options, wrongSecrets: new Map(), busy: false, freed: Promise.resolve() };
  const connections = new Set<Connection>();
  const server = createServer((socket) => {
    const connection = new Connection(socket, shared);
    connections.add(connection);
    socket.on("close", () => connections.delete(connection));
  });
  server.maxConnections = MAX_CONNECTIONS;
  try {
    // MLX's own sockets are IPv4.
    const { address } = await lookup(options.host, { family: 4 });
    await once(server.listen(options.port, address), "listening");
  } catch (cause) {
    const fault = `Cannot listen at ${options.host}:${options.port} (${messageOf(cause)}).`;
    throw new InferenceError("IO_FAILED", `${fault} Give an IPv4 address of this machine, and a free port.`, { cause });
  }
  server.on("error", (error) => options.log?.(`A connection failed: ${error.message}`));
  const forgiving = setInterval(() => shared.wrongSecrets.clear(), PERIOD_SECONDS * 1000);
  const { address, port } = server.address() as AddressInfo;
  return {
    address: `${address}:${port}`,
    async close() {
      clearInterval(forgiving);
      server.close();
      for (const { link } of connections) link.close("was left, as this worker is stopping");
      await shared.freed;
    },
  };
}
