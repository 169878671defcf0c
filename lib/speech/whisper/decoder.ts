import { deflateSync } from "node:zlib";
import type { Settings } from "../options.js";
import { POSITIONS_PER_SECOND, secondsOf } from "../samples.js";
import { WITHOUT_SPACES } from "./languages.js";
import type { Whisper } from "./model.js";
import { type Passage, type Reading, readTimestamps } from "./passages.js";
import { Window } from "./window.js";
import { timeWords } from "./word-times.js";
import { splitUnits } from "./words.js";

// openai-whisper's defaults.
const FALLBACK_TEMPERATURES = [0.2, 0.4, 0.6, 0.8, 1];
const BEST_OF = 5;
const MAX_COMPRESSION = 2.4;
const MIN_LOGPROB = -1;
const MAX_NO_SPEECH = 0.6;

/** With less silence after the speech, or a shorter window, whisper-tiny often repeats itself. */
const FIT = { marginSeconds: 3, minSeconds: 8 };
/** Brisk English takes about 5. Scripts that the vocabulary spells in bytes take up to 20. */
const MAX_TOKENS_PER_SECOND = 25;

interface Result {
  tokens: number[];
  temperature: number;
  verdict: "speech" | "silence" | "doubtful";
}

export interface Hearing {
  /** Those with text. Times count from the same origin as the window's offset. */
  passages: Passage[];
  ending: Reading["ending"];
  /** The last timestamp that ended a passage. */
  reached: number;
  temperature: number;
}

/** Turns one call's windows into passages, and keeps what they share: the settings and the language. */
export class WindowDecoder {
  language: string | undefined;
  #languageSettled: boolean;
  #confidence = 0;

  constructor(
    readonly whisper: Whisper,
    readonly settings: Settings,
    readonly signal: AbortSignal,
  ) {
    this.language = settings.language;
    this.#languageSettled = settings.language !== undefined;
  }

  /** The caller releases it. */
  async encode(samples: Float32Array): Promise<Window> {
    const window = new Window(this.whisper, samples, this.signal);
    const fitted = Math.max(FIT.minSeconds, Math.ceil(secondsOf(samples.length)) + FIT.marginSeconds);
    await window.encode(this.settings.fitWindow ? fitted * POSITIONS_PER_SECOND : undefined);
    return window;
  }

  async withWindow<T>(samples: Float32Array, use: (window: Window) => Promise<T>): Promise<T> {
    const window = await this.encode(samples);
    return use(window).finally(() => window.release());
  }

  /** Guesses the language from this window, unless it is settled. */
  async detectLanguage(window: Window): Promise<void> {
    if (this.#languageSettled) return;
    const probabilities = await window.weighLanguages();
    this.#confidence = Math.max(...probabilities);
    this.language = this.whisper.languages[probabilities.indexOf(this.#confidence)];
  }

  /** Keeps the last guess for the rest of the call, if it was at least this likely. */
  settleLanguage(minConfidence = 0): void {
    this.#languageSettled ||= this.#confidence >= minConfidence;
  }

  /** `context` is the text before the window, and `offset` where the window starts. */
  async hear(window: Window, context: number[], offset: number): Promise<Hearing> {
    const { vocabulary, tokens: ids } = this.whisper;
    const { tokens, temperature, verdict } = await this.#decodeWithFallback(window, context);
    const seconds = secondsOf(window.samples.length);
    const { passages, ending } = readTimestamps(verdict === "silence" ? [] : tokens, ids.firstTimestamp, seconds);
    const spoken = passages
      .map(({ start, end, tokens }) => ({
        start: offset + start,
        end: offset + Math.min(end, seconds),
        text: vocabulary.decode(tokens),
        tokens,
      }))
      .filter(({ start, end, text }) => start < end && text.trim());
    return { passages: spoken, ending, reached: offset + (passages.at(-1)?.end ?? seconds), temperature };
  }

  /** One greedy pass, for text that will be replaced. Undefined if it is not to be trusted. */
  async skim(window: Window): Promise<string | undefined> {
    const { tokens, verdict } = await this.#decode(window, this.settings.prompt, 0, 1, true);
    return verdict === "speech" ? this.whisper.vocabulary.decode(tokens) : undefined;
  }

  async addWords(window: Window, passages: Passage[], offset: number, lastSpeech: number): Promise<Passage[]> {
    if (passages.length === 0) return [];
    const { vocabulary } = this.whisper;
    const texts = passages.map(({ tokens }) => tokens.filter((token) => token < vocabulary.end));
    const spaced = this.settings.task === "translate" || !WITHOUT_SPACES.has(this.language as string);
    const units = texts.map((tokens) => splitUnits(tokens, vocabulary, spaced));
    return timeWords(passages, units, await window.align(this.#opening(), texts.flat()), { offset, lastSpeech });
  }

  async #decodeWithFallback(window: Window, context: number[]): Promise<Result> {
    let result = await this.#decode(window, context, 0, this.settings.beams, window.shortened);
    if (window.shortened && result.verdict !== "speech") {
      await window.encode();
      await this.detectLanguage(window);
      result = await this.#decode(window, context, 0, this.settings.beams);
    }
    for (const temperature of FALLBACK_TEMPERATURES) {
      if (result.verdict === "doubtful") result = await this.#decode(window, context, temperature, BEST_OF);
    }
    return result;
  }

  /** With `capped`, more tokens than anyone could say in the time are cut short, and doubtful. */
  async #decode(
    window: Window,
    context: number[],
    temperature: number,
    width: number,
    capped = false,
  ): Promise<Result> {
    const { vocabulary, maxContext } = this.whisper;
    const cap = capped ? Math.ceil((secondsOf(window.samples.length) + 1) * MAX_TOKENS_PER_SECOND) : Infinity;
    const attempt = {
      temperature,
      width,
      seed: Math.round(10 * temperature),
      maxTokens: Math.min(cap, maxContext + 1),
    };
    const { tokens, logprob, noSpeech } = await window.decode(context.slice(-maxContext), this.#opening(), attempt);
    const text = Buffer.from(vocabulary.decode(tokens).trim());
    const unlikely = logprob / (tokens.length + 1) < MIN_LOGPROB;
    const repetitive = tokens.length >= cap || text.length / deflateSync(text).length > MAX_COMPRESSION;
    const verdict = unlikely && noSpeech > MAX_NO_SPEECH ? "silence" : unlikely || repetitive ? "doubtful" : "speech";
    return { tokens: Array.from(tokens), temperature, verdict };
  }

  #opening(): number[] {
    const { vocabulary, tokens, multilingual } = this.whisper;
    const names = multilingual ? [this.language as string, this.settings.task] : [];
    return [tokens.start, ...names.map((name) => vocabulary.control(name))];
  }
}
