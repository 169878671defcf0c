import { Clip, type KeptFrame } from "./clip.js";
import { FRAME_SECONDS, type Frame } from "./frames.js";
import { SpeechTracker, THRESHOLD } from "./tracker.js";

const framesIn = (seconds: number) => Math.round(seconds / FRAME_SECONDS);

/** Silero is late for soft beginnings. At the other end, the tracker's own delay adds 128 ms. */
const LEAD = framesIn(0.4);
const TAIL = framesIn(0.3);
/** Longer than the gaps inside a phrase. */
const CLEAR_PAUSE = framesIn(0.3);
/** Less than this is a click. */
const MIN_SPEECH_SECONDS = 0.09;

function energyAround(frames: Frame[], at: number): number {
  const near = frames.slice(Math.max(0, at - 2), at + 2);
  return near.reduce((sum, { samples }) => samples.reduce((inner, x) => inner + x * x, sum), 0) / near.length;
}

/** Where to end a full window: in the last clear pause of its second half, else in the longest, else where it is quietest. */
function findCut(frames: KeptFrame[], capacity: number): number {
  const earliest = Math.ceil(capacity / 2);
  let best = { length: 0, cut: 0 };
  for (let start = earliest, end = start; start < capacity; start = ++end) {
    while ((frames[end]?.chance ?? 1) < THRESHOLD) end++;
    const length = Math.min(end - start, CLEAR_PAUSE);
    if (length === 0 || length < best.length) continue;
    const joint = frames.slice(start, end).findIndex((frame) => frame.closes);
    best = { length, cut: Math.min(capacity, joint < 0 ? (start + end) >> 1 : start + joint + 1) };
  }
  if (best.length > 0) return best.cut;
  const energies = Array.from({ length: capacity + 1 - earliest }, (_, i) => energyAround(frames, earliest + i));
  return earliest + energies.lastIndexOf(Math.min(...energies));
}

/** Drops the middle of each long pause, and packs what is left into clips that fit a window. */
export class Packer {
  readonly #tracker = new SpeechTracker();
  readonly #pause: number;
  readonly #kept: KeptFrame[] = [];
  /** Since the last speech, while it is not known whether they will be kept. */
  readonly #quiet: Frame[] = [];
  #inStretch = false;

  /** `capacity` is in frames. */
  constructor(
    private readonly capacity: number,
    pauseSeconds: number,
  ) {
    this.#pause = framesIn(pauseSeconds);
  }

  get speaking(): boolean {
    return this.#tracker.startedAt !== undefined;
  }

  /** The first sample that may yet be part of a clip. */
  get heldFrom(): number | undefined {
    return (this.#kept[0] ?? this.#quiet[0])?.start;
  }

  /** Returns the clips that became full. */
  push(frame: Frame): Clip[] {
    this.#tracker.push(frame);
    this.#quiet.push(frame);
    if (this.speaking) {
      this.#kept.push(...this.#quiet.splice(0));
      this.#inStretch = true;
    } else if (!this.#inStretch || this.#quiet.length >= this.#pause) {
      this.#closeStretch();
      this.#quiet.splice(0, this.#quiet.length - LEAD);
    }
    return this.#takeFull();
  }

  /** Whatever a long pause has ended, although its window is not full. */
  takeClosed(): Clip[] {
    return this.#take(this.#kept.findLastIndex((frame) => frame.closes) + 1);
  }

  /** What is held so far, which stays held. */
  peek(): Clip {
    return new Clip(this.#kept);
  }

  end(): Clip[] {
    this.#closeStretch();
    return [...this.#takeFull(), ...this.#take(this.#kept.length)];
  }

  #closeStretch(): void {
    if (!this.#inStretch) return;
    this.#inStretch = false;
    this.#kept.push(...this.#quiet.splice(0, TAIL));
    const last = this.#kept.pop();
    if (last) this.#kept.push({ ...last, closes: true });
  }

  #takeFull(): Clip[] {
    const clips: Clip[] = [];
    while (this.#kept.length > this.capacity) clips.push(...this.#take(findCut(this.#kept, this.capacity)));
    return clips;
  }

  #take(count: number): Clip[] {
    if (count === 0) return [];
    const clip = new Clip(this.#kept.splice(0, count));
    return clip.speechAfter(0) >= MIN_SPEECH_SECONDS ? [clip] : [];
  }
}
