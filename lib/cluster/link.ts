// The connection between rank 0 and a worker: lines of JSON, after each side has proved that it knows the secret.

import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import { isRecord } from "../checks.js";

export const MAX_MESSAGE_BYTES = 64 << 10;
export const MAX_MESSAGES_A_SECOND = 1000;
const NEWLINE = 10;

export const newNonce = () => randomBytes(16).toString("hex");

/** The secret itself never travels. */
export function proofOf(
  secret: string,
  prover: "leader" | "worker",
  workerNonce: unknown,
  leaderNonce: unknown,
): string {
  return createHmac("sha256", secret)
    .update(JSON.stringify([prover, workerNonce, leaderNonce]))
    .digest("hex");
}

export function isProof(given: unknown, expected: string): boolean {
  const bytes = Buffer.from(typeof given === "string" ? given : "");
  return bytes.length === expected.length && timingSafeEqual(bytes, Buffer.from(expected));
}

function parse(line: Buffer): unknown {
  try {
    return JSON.parse(line.toString());
  } catch {
    return undefined;
  }
}

export class Link<In extends { type: string }, Out> {
  readonly #socket: Socket;
  #ended: ((what: string) => void) | undefined;
  #partial: Buffer = Buffer.alloc(0);
  #second = { start: 0, messages: 0 };

  /** `ended` is called once, with what the other side did. Only the type of a message is known to be a string. */
  constructor(socket: Socket, receive: (message: In) => void, ended: (what: string) => void) {
    this.#socket = socket.setNoDelay();
    this.#ended = ended;
    socket.on("error", (error) => this.close(`cannot be reached (${error.message})`));
    socket.on("close", () => this.close("closed its connection"));
    socket.on("data", (chunk) => {
      let rest = Buffer.concat([this.#partial, chunk]);
      while (this.#ended) {
        const end = rest.indexOf(NEWLINE);
        if ((end < 0 ? rest.length : end) > MAX_MESSAGE_BYTES) {
          return this.close(`sent a message of over ${MAX_MESSAGE_BYTES} bytes`);
        }
        if (end < 0) break;
        const message = parse(rest.subarray(0, end));
        rest = rest.subarray(end + 1);
        if (!isRecord(message) || typeof message.type !== "string") return this.close("speaks another protocol");
        if (this.#isFlooded()) return this.close(`sent over ${MAX_MESSAGES_A_SECOND} messages in a second`);
        receive(message as In);
      }
      this.#partial = rest;
    });
  }

  send(message: Out): void {
    if (this.#ended) this.#socket.write(`${JSON.stringify(message)}\n`);
  }

  /** The system still delivers what has been sent. */
  close(what: string): void {
    const ended = this.#ended;
    this.#ended = undefined;
    this.#socket.destroy();
    ended?.(what);
  }

  #isFlooded(): boolean {
    const now = performance.now();
    if (now - this.#second.start >= 1000) this.#second = { start: now, messages: 0 };
    return ++this.#second.messages > MAX_MESSAGES_A_SECOND;
  }
}
