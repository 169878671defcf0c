// GGUF names how a byte-level tokenizer splits text, and does not spell it out. These are the originals' settings.

export interface Splitting {
  /** The steps of a `tokenizers` pre-tokenizer. */
  steps: object[];
  /** A word that is a token is taken whole, whatever the merges would make of it. */
  wholeWords?: boolean;
  nfc?: boolean;
  /** If the file does not say. */
  addsBos?: boolean;
}

const byteLevel = (use_regex: boolean) => ({
  type: "ByteLevel",
  add_prefix_space: false,
  trim_offsets: false,
  use_regex,
});
const split = (Regex: string) => ({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false });

const CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;
const UPPER = String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`;
const LOWER = String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`;
const DIGIT = String.raw`\p{N}`;
const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;

function byWords(digits: string, letters = String.raw`\p{L}`): object[] {
  const symbols = String.raw` ?[^\s${letters}\p{N}]+[\r\n]*`;
  return [split([CONTRACTION, `${LEAD}[${letters}]+`, digits, symbols, SPACES].join("|")), byteLevel(false)];
}

function byCase(digits: string, ending: string): object[] {
  const words = [`${LEAD}${UPPER}*${LOWER}+${ending}`, `${LEAD}${UPPER}+${LOWER}*${ending}`];
  return [split([...words, digits, String.raw` ?[^\s\p{L}\p{N}]+[\r\n/]*`, SPACES].join("|")), byteLevel(false)];
}

const GROUPS: [names: string[], Splitting][] = [
  [["gpt-2", "granite-docling"], { steps: [byteLevel(true)] }],
  [["smollm", "starcoder", "refact"], { steps: [{ type: "Digits", individual_digits: true }, byteLevel(true)] }],
  [["llama-bpe", "llama3", "llama-v3"], { steps: byWords(`${DIGIT}{1,3}`), wholeWords: true, addsBos: true }],
  [["dbrx", "smaug-bpe"], { steps: byWords(`${DIGIT}{1,3}`) }],
  [["minicpm5"], { steps: [split(`${DIGIT}{1,3}`), ...byWords(`${DIGIT}+`)], wholeWords: true }],
  [["qwen2", "deepseek-r1-qwen"], { steps: byWords(DIGIT), nfc: true }],
  [["qwen35"], { steps: byWords(DIGIT, String.raw`\p{L}\p{M}`), nfc: true }],
  [["tekken", "pixtral"], { steps: byCase(DIGIT, ""), wholeWords: true, addsBos: true }],
  [["gpt-4o"], { steps: byCase(`${DIGIT}{1,3}`, `${CONTRACTION}?`), wholeWords: true }],
];

/** By tokenizer.ggml.pre. */
export const SPLITTINGS = new Map(
  GROUPS.flatMap(([names, splitting]) => names.map((name) => [name, splitting] as const)),
);
