import { joinSamples } from "../../audio/index.js";
import { secondsOf } from "../samples.js";
import { type Segment, textOf, type Word } from "../transcript.js";
import { FRAME_SECONDS, type Frame } from "./frames.js";
import { THRESHOLD } from "./tracker.js";

export interface KeptFrame extends Frame {
  /** A long pause follows it. */
  closes?: boolean;
}

interface Span {
  start: number;
  end: number;
}

/** Unbroken audio between long pauses. Times are the clip's own. */
interface Stretch extends Span {
  speech: Span;
  /** Added to a time in the clip, gives the time in the recording. */
  shift: number;
}

/** Negative if they are apart. */
const overlap = (a: Span, b: Span) => Math.min(a.end, b.end) - Math.max(a.start, b.start);

/** Stretches of a recording, joined to fill one window. */
export class Clip {
  readonly samples: Float32Array;
  /** Where it starts and ends in the recording, in seconds. */
  readonly origin: Span;
  readonly #isSpeech: boolean[];
  readonly #stretches: Stretch[] = [];

  constructor(frames: KeptFrame[]) {
    this.samples = joinSamples(frames.map((frame) => frame.samples));
    this.#isSpeech = frames.map((frame) => frame.chance >= THRESHOLD);
    const [first, last] = [frames[0], frames.at(-1)] as [Frame, Frame];
    this.origin = { start: secondsOf(first.start), end: secondsOf(last.start + last.samples.length) };
    const spanOf = (from: number, to: number) => ({
      start: from * FRAME_SECONDS,
      end: Math.min((to + 1) * FRAME_SECONDS, secondsOf(this.samples.length)),
    });
    let from = 0;
    for (const [to, frame] of frames.entries()) {
      if (!frame.closes && frame !== last) continue;
      const speech = spanOf(this.#isSpeech.indexOf(true, from), this.#isSpeech.lastIndexOf(true, to));
      const shift = secondsOf(frame.start) - to * FRAME_SECONDS;
      if (this.#isSpeech.slice(from, to + 1).includes(true))
        this.#stretches.push({ ...spanOf(from, to), speech, shift });
      from = to + 1;
    }
  }

  /** How many seconds of speech follow a time in the clip. */
  speechAfter(seconds: number): number {
    return this.#isSpeech.slice(Math.round(seconds / FRAME_SECONDS)).filter(Boolean).length * FRAME_SECONDS;
  }

  /** Whether it reaches speech on both sides of a long pause, so that only its words can place it. */
  straddles(segment: Span): boolean {
    return this.#stretches.filter(({ speech }) => overlap(speech, segment) > 0).length > 1;
  }

  /** Moves a segment to the recording's time. If it has words, it is split wherever a long pause parts them. */
  place(segment: Segment): Segment[] {
    if (!segment.words) return [this.#move(segment, this.#nearest(segment))];
    const groups = new Map<Stretch, Word[]>();
    let stretch: Stretch | undefined;
    for (const word of segment.words) {
      const nearest = this.#nearest(word);
      if (!stretch || nearest.start > stretch.start) stretch = nearest;
      groups.set(stretch, [...(groups.get(stretch) ?? []), this.#move(word, stretch)]);
    }
    return [...groups.values()].map((words) => {
      const [first, last] = [words[0], words.at(-1)] as [Word, Word];
      return { start: first.start, end: last.end, text: textOf(words), words };
    });
  }

  #nearest(span: Span): Stretch {
    return this.#stretches.reduce((best, next) =>
      overlap(next.speech, span) > overlap(best.speech, span) ? next : best,
    );
  }

  #move<T extends Span>(span: T, { start, end, shift }: Stretch): T {
    const move = (seconds: number) => Math.min(Math.max(seconds, start), end) + shift;
    return { ...span, start: move(span.start), end: move(span.end) };
  }
}
