import type { Stage, TokenizerFiles } from "../text/tokenizer-files.js";
import { lacking, quoted } from "./errors.js";
import { readHeader } from "./header.js";
import { localFile } from "./local.js";
import type { Metadata } from "./metadata.js";
import { SPLITTINGS } from "./pre-tokenizers.js";
import { Vocabulary } from "./vocabulary.js";

const SPACE = "▁";
const MAX_TEMPLATES = 64;
const ROLES = { bos_token: "bos", eos_token: "eos", unk_token: "unknown", pad_token: "padding" };

/** GGUF keeps only one of a model's end tokens, so the others are known by their spelling. */
// biome-ignore format: a table
const END_TOKENS = new Set([
  "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>",
  "<end_of_turn>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>",
]);

interface Pipeline {
  normalizers: object[];
  preTokenizers: object[];
  /** Settings of the BPE model. */
  settings: object;
  decoder: Stage[];
  addsBos: boolean;
}

function byteLevel(keys: Metadata): Pipeline {
  const name = keys.string("pre", "default");
  const splitting = SPLITTINGS.get(name);
  if (!splitting) {
    const wayOut = `Use a file with one of these: ${[...SPLITTINGS.keys()].join(", ")}.`;
    throw lacking(keys.path, `the pre-tokenizer ${quoted(name)}`, wayOut);
  }
  const { steps, wholeWords = false, nfc = false, addsBos = false } = splitting;
  return {
    normalizers: keys.flag("normalizer.nfc", nfc) ? [{ type: "NFC" }] : [],
    preTokenizers: steps,
    settings: { ignore_merges: wholeWords },
    decoder: [{ type: "ByteLevel" }],
    addsBos,
  };
}

function sentencePiece(keys: Metadata, prefixes: boolean): Pipeline {
  const scheme = keys.flag("add_space_prefix", prefixes) ? keys.string("metaspace.prepend_scheme", "") : "never";
  const replace = (from: string, content: string) => ({ type: "Replace", pattern: { String: from }, content });
  const strip = { type: "Strip", content: " ", start: 1, stop: 0 };
  return {
    normalizers: scheme ? [] : [{ type: "Prepend", prepend: SPACE }, replace(" ", SPACE)],
    preTokenizers: scheme ? [{ type: "Metaspace", replacement: SPACE, prepend_scheme: scheme, split: false }] : [],
    settings: { byte_fallback: true, fuse_unk: true },
    decoder: [replace(SPACE, " "), { type: "ByteFallback" }, { type: "Fuse" }, ...(scheme === "never" ? [] : [strip])],
    addsBos: true,
  };
}

function coreOf(
  { normalizers, preTokenizers, settings }: Pipeline,
  ids: Map<string, number>,
  merges: string[],
): string {
  // The library would take such a merge for a comment. Pairs cost it over twice the memory.
  const needsPairs = merges.some((merge) => merge.startsWith("#version"));
  const head = JSON.stringify({
    normalizer: { type: "Sequence", normalizers },
    pre_tokenizer: { type: "Sequence", pretokenizers: preTokenizers },
    model: { type: "BPE", ...settings, merges: needsPairs ? merges.map((merge) => merge.split(" ")) : merges },
  });
  // An object with this many keys is slow to build.
  const vocab = Array.from(ids, ([spelling, id]) => `${JSON.stringify(spelling)}:${id}`);
  return `${head.slice(0, -"}}".length)},"vocab":{${vocab}}}}`;
}

function templatesOf(keys: Metadata): Map<string, string> {
  const names = keys.has("chat_templates") ? keys.strings("chat_templates", MAX_TEMPLATES) : [];
  const templates = new Map(names.map((name) => [name, keys.string(`chat_template.${name}`)]));
  return keys.has("chat_template") ? templates.set("default", keys.string("chat_template")) : templates;
}

function endTokensOf(vocabulary: Vocabulary): number[] {
  // In Harmony it ends a message, and the reply goes on.
  const goesOn = vocabulary.ids.has("<|return|>") ? "<|end|>" : "";
  const spelled = vocabulary.added.filter(({ special, content }) => special && END_TOKENS.has(content));
  const stated = ["eos", "eot", "eom"].flatMap((role) => vocabulary.idOf(role) ?? []);
  return [...stated, ...spelled.map(({ id }) => id)].filter((id) => vocabulary.tokens[id] !== goesOn);
}

/** What tokenizer.json and its companions would say, for the first part of a GGUF model. Too slow for the main thread. */
export async function readGgufTokenizer(path: string): Promise<TokenizerFiles> {
  const { metadata } = await readHeader(await localFile(path));
  const keys = metadata.under("tokenizer.ggml");
  const kind = keys.string("model");
  if (!["gpt2", "llama", "gemma4"].includes(kind)) throw lacking(path, `the tokenizer ${quoted(kind)}`);
  const spellsBytes = kind === "gpt2" && keys.string("pre", "") !== "gemma4";
  const pipeline = spellsBytes ? byteLevel(keys) : sentencePiece(keys, kind === "llama");
  const vocabulary = new Vocabulary(keys, spellsBytes ? " " : SPACE);
  const merges = kind === "llama" ? vocabulary.scoredMerges() : vocabulary.listedMerges();

  const added = new Map(vocabulary.added.map((token) => [token.content, token]));
  const namedTokens: Record<string, string> = {};
  for (const [name, role] of Object.entries(ROLES)) {
    const id = vocabulary.idOf(role);
    if (id === undefined) continue;
    const content = vocabulary.tokens[id] as string;
    namedTokens[name] = content;
    // Where a model has no such token, some files name one of text, such as a comma.
    if (added.has(content)) added.set(content, { id, content, special: true });
  }
  const unknown = spellsBytes ? null : (namedTokens.unk_token ?? (vocabulary.ids.has("<unk>") ? "<unk>" : null));
  const bos = vocabulary.idOf("bos");
  return {
    path,
    core: coreOf({ ...pipeline, settings: { ...pipeline.settings, unk_token: unknown } }, vocabulary.ids, merges),
    addedTokens: [...added.values()],
    decoder: pipeline.decoder,
    unknown,
    prefix: bos !== undefined && keys.flag("add_bos_token", pipeline.addsBos) ? [bos] : [],
    namedTokens,
    templates: templatesOf(metadata.under("tokenizer")),
    endTokens: endTokensOf(vocabulary),
  };
}
