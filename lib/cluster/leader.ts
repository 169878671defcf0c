// Rank 0. It holds the links to the workers, so a busy app neither delays a step nor looks dead to them.

import { setTimeout as sleep } from "node:timers/promises";
import type { NativeShare, NativeStats } from "../addon/loading.js";
import { requireAddon, runJob, withAddon } from "../native.js";
import { freeAddress, loadShare } from "./group.js";
import { BEAT_MS } from "./heartbeat.js";
import { type Failure, type FromLeader, failureOf, LOAD_ID, type ToLeader } from "./messages.js";
import { die, tellParent } from "./parent.js";
import { Peer } from "./peer.js";
import { ServedCalls } from "./served-calls.js";

/** A rank that loses its neighbour fails too, and may be heard first. So such a report waits for a better one. */
const HEARSAY_MS = 1000;
/** The workers spin for this long after a call, in case another follows. */
const LINGER_MS = 20;
/** For a link between two ranks that fails while both still answer. A GPU's first step may take over a minute. */
const STEP_SECONDS = 120;
/** The last rank connects first, and MLX waits a whole second if rank 0 is not listening yet. */
const HEAD_START_MS = 50;

type Order = Extract<ToLeader, { type: "lead" }>;

class Leader {
  readonly #order: Order;
  readonly #peers: Peer[];
  #share: NativeShare | undefined;
  #failed = false;
  #awake = false;
  #linger: NodeJS.Timeout | undefined;
  #step = { halfSteps: 0, beats: 0 };

  constructor(order: Order) {
    const { hosts, secret } = order.cluster;
    const events = { lost: (fault: Failure) => this.#fail(fault), failed: (fault: Failure) => this.suspect(fault) };
    this.#order = order;
    this.#peers = hosts.map((host) => new Peer(host, secret, order.job, events));
    setInterval(() => this.#beat(), BEAT_MS);
  }

  async load(): Promise<void> {
    requireAddon();
    const { hosts, secret: _, ...settings } = this.#order.cluster;
    const others = await Promise.all(this.#peers.map((peer) => peer.ready));
    const last = this.#peers.at(-1) as Peer;
    const addresses = [await freeAddress(last.ownHost), ...others];
    const roster = { ...settings, names: [last.ownHost, ...hosts], addresses };
    const [share] = await Promise.all([
      loadShare({ ...roster, rank: 0 }, this.#order.spec, (payload) => {
        this.#tell({ type: "progress", id: LOAD_ID, payload });
      }),
      ...this.#peers.map(async (peer, i) => {
        if (peer === last) await sleep(HEAD_START_MS);
        peer.send({ type: "join", roster: { ...roster, rank: i + 1 } });
        await peer.loaded;
      }),
    ]);
    this.#share = share;
    const calls = new ServedCalls(share.handle, {
      tell: (message) => this.#tell(message),
      busy: (busy) => this.#setBusy(busy, share),
      broken: ({ message }) =>
        this.suspect({ code: "CLUSTER_FAILED", message: `The first machine failed: ${message}` }),
    });
    process.on("message", (message: ToLeader) => calls.receive(message));
    const { stage: __, members, ...model } = share;
    const ranks = members.map((member, rank) => ({ host: roster.names[rank], ...member }));
    const weightBytes = members.reduce((sum, member) => sum + member.weightBytes, 0);
    this.#tell({ type: "result", id: LOAD_ID, payload: calls.exported({ ...model, weightBytes, ranks }) });
  }

  suspect(failure: Failure): void {
    const message = `${failure.message.replace(/\.$/, "")}. Load the model again.`;
    if (!this.#share && failure.code !== "INTERNAL") this.#fail(failure);
    else setTimeout(() => this.#fail({ code: "CLUSTER_FAILED", message }), HEARSAY_MS);
  }

  #fail(failure: Failure): void {
    if (!this.#failed) tellParent({ type: "failed", ...failure }, die);
    this.#failed = true;
  }

  #tell(message: FromLeader): void {
    if (!this.#failed) tellParent({ ...message, stats: this.#stats() });
  }

  #stats(): NativeStats | undefined {
    if (!this.#share) return undefined;
    const { handle, stage } = this.#share;
    const { halfSteps, ...traffic } = withAddon((addon) => addon.traffic(stage));
    return { ...withAddon((addon) => addon.stats(handle)), cluster: { steps: Math.floor(halfSteps / 2), ...traffic } };
  }

  #beat(): void {
    this.#tell({ type: "beat" });
    const stage = this.#share?.stage;
    const halfSteps = stage ? withAddon((addon) => addon.traffic(stage)).halfSteps : 0;
    if (halfSteps % 2 === 0 || halfSteps !== this.#step.halfSteps) this.#step = { halfSteps, beats: 0 };
    if (++this.#step.beats * BEAT_MS < STEP_SECONDS * 1000) return;
    const fault = `A step has taken ${STEP_SECONDS} s, though ${this.#order.cluster.hosts.join(", ")} still answer.`;
    this.#fail({ code: "CLUSTER_FAILED", message: `${fault} Check the links between them, and load the model again.` });
  }

  /** Each waking is ended by one rest, which reaches the workers behind the last step. */
  #setBusy(busy: boolean, { stage }: NativeShare): void {
    clearTimeout(this.#linger);
    if (busy && !this.#awake) for (const peer of this.#peers) peer.send({ type: "wake" });
    this.#awake = true;
    if (busy) return;
    this.#linger = setTimeout(() => {
      this.#awake = false;
      runJob((addon, address) => addon.letFollowersRest(...address, stage)).catch((error: unknown) =>
        this.suspect(failureOf(error)),
      );
    }, LINGER_MS);
  }
}

export function lead(order: Order): void {
  const leader = new Leader(order);
  leader.load().catch((error: unknown) => leader.suspect(failureOf(error)));
}
