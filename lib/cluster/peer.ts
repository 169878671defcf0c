import { connect, type Socket } from "node:net";
import { Heartbeat, SILENCE_SECONDS } from "./heartbeat.js";
import { isProof, Link, newNonce, proofOf } from "./link.js";
import { type Failure, type FromWorker, type Job, RELEASE, type ToWorker } from "./messages.js";
import { parseAddress } from "./options.js";

export interface PeerEvents {
  /** It or its rank is gone, or silent. */
  lost(failure: Failure): void;
  /** It has met an error, which may be only that it lost another. */
  failed(failure: Failure): void;
}

function later<T>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Rank 0's end of the link to one worker. Its promises never reject: a failure ends the whole process. */
export class Peer {
  readonly #socket: Socket;
  readonly #link: Link<FromWorker, ToWorker>;
  readonly #ready = later<string>();
  readonly #loaded = later<void>();

  constructor(name: string, secret: string, job: Job, events: PeerEvents) {
    const nonce = newNonce();
    let expected: string | undefined;
    let trusted = false;
    const receive = (message: FromWorker) => {
      heartbeat.heard();
      if (message.type === "failed") {
        const text = `${message.message}`;
        const named = /^(The worker|The first machine|This model cannot) /.test(text);
        const report = message.code === "CLUSTER_FAILED" ? events.lost : events.failed;
        report({ code: message.code, message: named ? text : `The worker ${name} failed: ${text}` });
      } else if (message.type === "hello" && !expected) {
        expected = proofOf(secret, "worker", message.nonce, nonce);
        this.send({ type: "proof", nonce, proof: proofOf(secret, "leader", message.nonce, nonce), release: RELEASE });
      } else if (!trusted) {
        trusted = message.type === "welcome" && !!expected && isProof(message.proof, expected);
        if (trusted) return this.send({ type: "job", ...job });
        const fault = `The worker ${name} did not prove that it knows the secret. Check the address.`;
        events.failed({ code: "ACCESS_DENIED", message: fault });
      } else if (message.type === "ready") {
        this.#ready.resolve(message.address);
      } else if (message.type === "loaded") {
        this.#loaded.resolve();
      }
    };
    const ended = (what: string) => {
      const advice = "Check that `mlx-inference worker` is running there, and load the model again.";
      events.lost({ code: "CLUSTER_FAILED", message: `The worker ${name} ${what}. ${advice}` });
    };
    this.#socket = connect({ ...parseAddress(name, "A host"), family: 4 });
    this.#link = new Link(this.#socket, receive, ended);
    const heartbeat = new Heartbeat(
      () => trusted && this.send({ type: "beat" }),
      () => this.#link.close(`has been silent for ${SILENCE_SECONDS} s`),
    );
  }

  /** Gives the address at which its rank will listen, once it has the model's files. */
  get ready(): Promise<string> {
    return this.#ready.promise;
  }

  get loaded(): Promise<void> {
    return this.#loaded.promise;
  }

  /** This machine's address, as the worker reaches it. */
  get ownHost(): string {
    return `${this.#socket.localAddress}`;
  }

  send(message: ToWorker): void {
    this.#link.send(message);
  }
}
