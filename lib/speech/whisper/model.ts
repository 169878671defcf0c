import type { AttentionHead, NativeWhisper } from "../../addon/speech.js";
import { InferenceError } from "../../errors.js";
import type { Vocabulary } from "./vocabulary.js";

type Config = Record<string, unknown>;

/** A loaded model, and what its files say of how to decode with it. */
export interface Whisper {
  native: NativeWhisper;
  vocabulary: Vocabulary;
  tokens: Record<"start" | "previous" | "noSpeech" | "noTimestamps" | "firstTimestamp", number>;
  /** If not, its prompts name neither language nor task. */
  multilingual: boolean;
  languages: string[];
  translates: boolean;
  suppress: Uint32Array;
  alignmentHeads: AttentionHead[];
  /** How many tokens of earlier text a window may follow. */
  maxContext: number;
}

const ENGLISH_VOCAB_SIZE = 51_864;

const ANNOTATIONS =
  String.raw`" # ( ) * + / : ; < = > @ [ \ ] ^ _ { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (" (( ))
  ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪ ${"`"}`.split(/\s+/);

/** The tokens that begin captions such as "[music]" and speakers' names, rather than speech. */
export function annotationTokens(vocabulary: Vocabulary): number[] {
  const bothWays = (marks: Iterable<string>) => [...marks].flatMap((mark) => [mark, ` ${mark}`]);
  const whole = bothWays(ANNOTATIONS).map((text) => vocabulary.encode(text));
  const begun = [" -", " '", ...bothWays("♩♪♫♬♭♮♯")].map((text) => vocabulary.encode(text).slice(0, 1));
  return [...whole, ...begun].filter((tokens) => tokens.length === 1).flat();
}

function isBelow(bound: unknown, value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) < (bound as number);
}

export function describeWhisper(
  native: NativeWhisper,
  vocabulary: Vocabulary,
  config: Config,
  generation: Config,
): Whisper {
  const noTimestamps = vocabulary.control("notimestamps");
  const tokens = {
    start: vocabulary.control("startoftranscript"),
    previous: vocabulary.control("startofprev"),
    noSpeech: vocabulary.control("nospeech", "nocaptions"),
    noTimestamps,
    // Older files do not list the timestamps.
    firstTimestamp: noTimestamps + 1,
  };
  if (tokens.firstTimestamp + native.windowPositions + 1 > native.vocabSize) {
    const message = `${vocabulary.path} has more tokens than the model's ${native.vocabSize}.`;
    throw new InferenceError("INVALID_MODEL", `${message} Use the model's own tokenizer.json, or delete this one.`);
  }

  const multilingual = generation.is_multilingual !== false && native.vocabSize !== ENGLISH_VOCAB_SIZE;
  const languages = multilingual ? [...vocabulary.controls.keys()].filter((name) => name.length <= 3) : ["en"];
  const layers = config.decoder_layers ?? config.n_text_layer;
  const isTurbo = layers === 4 && (config.encoder_layers ?? config.n_audio_layer) === 32;

  // Fine-tuning scripts save an empty list.
  const listed = [generation.suppress_tokens].flat().filter((id) => isBelow(native.vocabSize, id));
  const controls = ["transcribe", "translate", "startoflm"].map((name) => vocabulary.control(name));
  const unspoken = listed.length > 0 ? listed : annotationTokens(vocabulary);

  // A distilled model may list its teacher's heads.
  const heads: unknown[] = Array.isArray(generation.alignment_heads) ? generation.alignment_heads : [];
  const exists = (head: unknown): head is AttentionHead =>
    Array.isArray(head) &&
    isBelow(layers, head[0]) &&
    isBelow(config.decoder_attention_heads ?? config.n_text_head, head[1]);

  return {
    native,
    vocabulary,
    tokens,
    multilingual,
    languages,
    translates: multilingual && !isTurbo,
    suppress: Uint32Array.from(new Set([...unspoken, ...controls, tokens.start, tokens.previous, tokens.noSpeech])),
    alignmentHeads: heads.length > 0 && heads.every(exists) ? heads : native.alignmentHeads,
    maxContext: Math.floor(native.contextLength / 2) - 1,
  };
}
