import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { isRecord } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { readConfig, readText } from "../model-files.js";
import { checkMerges, checkStage } from "./abort-guards.js";
import { compact, isListOfLists, joinPairs, membersOf } from "./json-bytes.js";

export interface AddedToken {
  /** Absent for a token that the config names and nothing numbers. */
  id?: number;
  content: string;
  special?: boolean;
  lstrip?: boolean;
  rstrip?: boolean;
  normalized?: boolean;
  single_word?: boolean;
}

/** A step of tokenizer.json's decoder. */
export interface Stage {
  type: string;
  pattern?: { String?: string };
  content?: string;
  start?: number;
  stop?: number;
  replacement?: string;
  prepend_scheme?: string;
  add_prefix_space?: boolean;
}

export interface TokenizerFiles {
  path: string;
  /** A tokenizer.json with only the normalizer, pre-tokenizer and model: no padding, truncation or added tokens. */
  core: string;
  addedTokens: AddedToken[];
  decoder: Stage[];
  /** The spelling or id of the token that stands for text outside the vocabulary. */
  unknown: string | number | null;
  /** What the post-processor puts before a text: BOS, or nothing. */
  prefix: number[];
  /** `bos_token` and the like. */
  namedTokens: Record<string, string>;
  templates: Map<string, string>;
  /** Further ids that end a reply. */
  endTokens?: number[];
}

/** A file's shape is checked before it is used, so a TypeError is a fault of this package. */
export function damaged(path: string, cause: unknown): InferenceError {
  if (cause instanceof TypeError) {
    return new InferenceError("INTERNAL", `Reading ${path} failed (${cause.message}). Please report this bug.`, {
      cause,
    });
  }
  return new InferenceError("INVALID_MODEL", `${path} is damaged (${messageOf(cause)}). Download the model again.`);
}

export async function readTokenizerFiles(folder: string): Promise<TokenizerFiles> {
  const path = join(folder, "tokenizer.json");
  const json = await readBytes(path);
  const config = (await readConfig(join(folder, "tokenizer_config.json"))) ?? {};
  // transformers reads this older file only beside an older config.
  const legacy = config.added_tokens_decoder ? {} : await readConfig(join(folder, "special_tokens_map.json"));
  const settings = { ...config, ...legacy };
  const templates = templatesOf(
    (await readText(join(folder, "chat_template.jinja"))) ??
      (await readConfig(join(folder, "chat_template.json")))?.chat_template ??
      config.chat_template,
  );
  const numbered = numberedTokensOf(settings, join(folder, "tokenizer_config.json"));

  try {
    const members = membersOf(compact(json));
    const parse = (name: string, from = members) => JSON.parse(String(from.get(name) ?? null), checkStage);
    const pipeline = ["normalizer", "pre_tokenizer"].map((name) => `"${name}":${JSON.stringify(parse(name))}`);
    const model = members.get("model");
    if (!model) throw new Error("it has no model");
    const modelMembers = membersOf(model);
    const unknown = parse("unk_token", modelMembers) ?? parse("unk_id", modelMembers);
    checkMerges(modelMembers);
    shrinkMerges(modelMembers.get("merges"));
    const namedTokens = namedTokensOf(settings);
    return {
      path,
      core: String(Buffer.concat([Buffer.from(`{${pipeline.join()},"model":`), compact(model), Buffer.from("}")])),
      unknown,
      addedTokens: mergeAddedTokens(
        [...addedTokensIn(parse("added_tokens") ?? []), ...numbered],
        settings,
        namedTokens,
      ),
      decoder: flatten<Stage>(parse("decoder"), "decoders"),
      prefix: flatten<Processor>(parse("post_processor"), "processors").flatMap(prefixOf),
      namedTokens,
      templates,
    };
  } catch (cause) {
    throw damaged(path, cause);
  }
}

export async function readBytes(path: string): Promise<Buffer> {
  try {
    return await readFile(path);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ENOENT") {
      throw new InferenceError("IO_FAILED", `Cannot read ${path}: ${messageOf(cause)}`);
    }
    const advice = "Download the model again, or write the file with transformers' tokenizer.save_pretrained().";
    throw new InferenceError("INVALID_MODEL", `${path} is missing. ${advice}`);
  }
}

/** Merges written in the older way, as "a b", take the library less than half the memory, if they can be so written. */
function shrinkMerges(merges: Buffer | undefined): void {
  if (!merges || !isListOfLists(merges)) return;
  if (![" ", "\\u0020", '["#version'].some((misread) => merges.includes(misread))) joinPairs(merges);
}

function recordsIn<T>(list: unknown, name: string): T[] {
  if (!Array.isArray(list) || !list.every(isRecord)) throw new Error(`"${name}" is not a list of objects`);
  return list as T[];
}

function flatten<T>(stage: Record<string, unknown> | null, key: string): T[] {
  if (stage === null) return [];
  if (stage.type !== "Sequence") return [stage as T];
  return recordsIn<Record<string, unknown>>(stage[key], key).flatMap((inner) => flatten<T>(inner, key));
}

interface Processor {
  cls?: [string, number];
  single?: unknown;
  special_tokens?: Record<string, { ids: number[] }>;
}

function prefixOf({ cls, single = [], special_tokens }: Processor): number[] {
  const ids = cls ? [cls[1]] : [];
  for (const { SpecialToken } of recordsIn<{ SpecialToken?: { id: string } }>(single, "single")) {
    if (!SpecialToken) break;
    const token = special_tokens?.[SpecialToken.id];
    if (!Array.isArray(token?.ids) || !token.ids.every(isId))
      throw new Error(`its post-processor has no id for ${SpecialToken.id}`);
    ids.push(...token.ids);
  }
  return ids;
}

const isId = (id: unknown) => Number.isInteger(id) && (id as number) >= 0 && (id as number) < 2 ** 24;

function contentOf(token: unknown): string | undefined {
  const content = isRecord(token) ? token.content : token;
  return typeof content === "string" && content ? content : undefined;
}

function namedTokensOf(settings: Record<string, unknown>): Record<string, string> {
  const extra = isRecord(settings.extra_special_tokens) ? settings.extra_special_tokens : {};
  const named: Record<string, string> = {};
  for (const [name, token] of Object.entries({ ...settings, ...extra })) {
    const content = contentOf(token);
    if (content && (name.endsWith("_token") || name in extra)) named[name] = content;
  }
  return named;
}

export function addedTokensIn(list: unknown): AddedToken[] {
  const tokens = recordsIn<AddedToken>(list, "added_tokens");
  const bad = tokens.find(({ id, content }) => !isId(id) || typeof content !== "string");
  if (bad) throw new Error(`bad added token ${JSON.stringify(bad)}`);
  return tokens;
}

function numberedTokensOf(settings: Record<string, unknown>, path: string): AddedToken[] {
  try {
    return addedTokensIn(
      Object.entries(settings.added_tokens_decoder ?? {}).map(([id, token]) => ({ ...token, id: +id })),
    );
  } catch (cause) {
    throw damaged(path, cause);
  }
}

function mergeAddedTokens(
  listed: AddedToken[],
  settings: Record<string, unknown>,
  namedTokens: Record<string, string>,
): AddedToken[] {
  const tokens = new Map<string, AddedToken>();
  for (const token of listed) {
    if (token.content) tokens.set(token.content, { ...token, id: tokens.get(token.content)?.id ?? token.id });
  }
  for (const content of Object.values(namedTokens))
    tokens.set(content, { ...tokens.get(content), content, special: true });
  for (const content of [settings.additional_special_tokens, settings.extra_special_tokens].flat().map(contentOf)) {
    if (content && !tokens.has(content)) tokens.set(content, { content, special: true });
  }
  return [...tokens.values()];
}

function templatesOf(value: unknown): Map<string, string> {
  const entries: unknown[][] = Array.isArray(value)
    ? value.map((entry) => [entry?.name, entry?.template])
    : Object.entries(isRecord(value) ? value : { default: value });
  return new Map(entries.filter((entry): entry is [string, string] => entry.every((item) => typeof item === "string")));
}
