import { abortSignal, boolean, callback, checkOptions, integer, nonEmptyString, oneOf, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import type { Abortable } from "../hub/index.js";
import type { TranscribeProgress } from "./transcript.js";
import { findLanguage } from "./whisper/languages.js";
import type { Whisper } from "./whisper/model.js";

export interface TranscribeOptions extends Abortable {
  /** A code ("de", "pt-BR") or an English name ("German"). Default: detected from the first speech. */
  language?: string | undefined;
  /** "translate" gives English. Default "transcribe". */
  task?: "transcribe" | "translate" | undefined;
  /** Text that the speech seems to follow, which guides spelling and style. More than 223 tokens is CONTEXT_OVERFLOW. */
  prompt?: string | undefined;
  /** The width of the beam search, up to 16. Default 1: greedy. */
  beams?: number | undefined;
  /** Give each segment its words, with their times. Costs one more pass of the decoder for each window. */
  words?: boolean | undefined;
  /** Default true: only speech reaches the model. */
  vad?: boolean | undefined;
  /** Size the encoder to the clip instead of 30 s: much faster for dictation, and less accurate. Default false. */
  fitWindow?: boolean | undefined;
  /** `seconds` never falls, and ends at `totalSeconds`, an estimate until then. If this throws, the call rejects. */
  onProgress?: ((progress: TranscribeProgress) => void) | undefined;
}

const rules = {
  signal: abortSignal,
  language: nonEmptyString,
  task: oneOf("transcribe", "translate"),
  prompt: string,
  beams: integer(1, 16),
  words: boolean,
  vad: boolean,
  fitWindow: boolean,
  onProgress: callback<(progress: TranscribeProgress) => void>(),
};

/** Far more than the longest prompt's tokens can spell, and few enough to encode in a moment. */
const MAX_PROMPT_BYTES = 4096;

function encodePrompt({ vocabulary, maxContext }: Whisper, prompt: string): number[] {
  const text = prompt.trim();
  if (!text) return [];
  const tokens = Buffer.byteLength(text) > MAX_PROMPT_BYTES ? undefined : vocabulary.encode(` ${text}`);
  if (tokens && tokens.length <= maxContext) return tokens;
  const size = tokens ? `${tokens.length} tokens` : `more than ${MAX_PROMPT_BYTES} bytes`;
  const message = `The prompt has ${size}, but this model reads at most ${maxContext} tokens before the speech.`;
  throw new InferenceError("CONTEXT_OVERFLOW", `${message} Shorten it; its end matters most.`);
}

export type Settings = ReturnType<typeof checkTranscribeOptions>;

export function checkTranscribeOptions(whisper: Whisper, given: unknown, owner: string) {
  const options = checkOptions(given, rules, owner);
  const { task = "transcribe", beams = 1, vad = true } = options;
  if (task === "translate" && !whisper.translates) {
    const advice = "Use a multilingual model other than turbo, such as openai/whisper-small.";
    throw new InferenceError("UNSUPPORTED", `This model was not trained to translate. ${advice}`);
  }
  const only = whisper.languages.length === 1 ? whisper.languages[0] : undefined;
  const language = options.language === undefined ? only : findLanguage(options.language, whisper.languages);
  return { ...options, task, beams, vad, language, prompt: encodePrompt(whisper, options.prompt ?? "") };
}
