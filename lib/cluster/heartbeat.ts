export const BEAT_MS = 500;
export const SILENCE_SECONDS = 5;
/** For a process that has yet to load the addon. */
export const START_SECONDS = 30;

/**
 * Calls `beat` twice a second, and `silent` once if nothing has been heard for a while. It counts its own ticks and not
 * the clock, so a stall of this process is not blamed on the other. It does not keep the event loop alive.
 */
export class Heartbeat {
  readonly #timer: NodeJS.Timeout;
  #ticksLeft: number;

  constructor(beat: () => void, silent: () => void, firstSeconds = SILENCE_SECONDS) {
    this.#ticksLeft = (firstSeconds * 1000) / BEAT_MS;
    this.#timer = setInterval(() => {
      if (--this.#ticksLeft >= 0) return beat();
      this.stop();
      silent();
    }, BEAT_MS).unref();
  }

  heard(): void {
    this.#ticksLeft = (SILENCE_SECONDS * 1000) / BEAT_MS;
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
