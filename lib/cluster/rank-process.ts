import { type ChildProcess, fork } from "node:child_process";
import { workerFile } from "../package-files.js";
import { Heartbeat, SILENCE_SECONDS, START_SECONDS } from "./heartbeat.js";

/** A child that runs one rank. MLX spins for ever on a silent peer, so the only way to end it is to kill it. */
export class RankProcess<In, Out extends object> {
  /** Settles once the process is gone. */
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #heartbeat: Heartbeat;
  #lost: ((what: string) => void) | undefined;

  /** `lost` is called once, with what became of it, unless it was killed from here. */
  constructor(receive: (message: In) => void, lost: (what: string) => void, beat: () => void = () => {}) {
    this.#lost = lost;
    // In a group of its own, so that Ctrl-C is the parent's to handle. MLX prints when it loses a peer.
    const child = fork(workerFile("cluster/rank.js"), {
      execArgv: [],
      detached: true,
      serialization: "advanced",
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    this.#child = child;
    this.#heartbeat = new Heartbeat(beat, () => this.#lose(`has been silent for ${SILENCE_SECONDS} s`), START_SECONDS);
    child.on("message", (message) => {
      this.#heartbeat.heard();
      if (this.#lost) receive(message as In);
    });
    this.exited = new Promise((resolve) => {
      const gone = (what: string) => {
        this.#lose(what);
        resolve();
      };
      child.on("close", (code, signal) => gone(`ended with ${signal ?? `the code ${code}`}`));
      child.on("error", (error) => gone(`did not run (${error.message})`));
    });
  }

  send(message: Out): void {
    // If it cannot be sent the process is gone, which is reported as that.
    if (this.#lost && this.#child.connected) this.#child.send(message, () => {});
  }

  /** Whether it keeps the event loop alive, as it does at first. */
  hold(wanted: boolean): void {
    for (const part of [this.#child, this.#child.channel]) part?.[wanted ? "ref" : "unref"]();
  }

  kill(): Promise<void> {
    this.#lost = undefined;
    this.#heartbeat.stop();
    this.#child.kill("SIGKILL");
    return this.exited;
  }

  #lose(what: string): void {
    const lost = this.#lost;
    void this.kill();
    lost?.(what);
  }
}
