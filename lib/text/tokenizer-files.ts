import { join } from "node:path";
import { isRecord } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { readConfig, readText } from "../model-files.js";
import { checkMerges, checkStage } from "./abort-guards.js";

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
}

export function damaged(path: string, cause: unknown): InferenceError {
  return new InferenceError("INVALID_MODEL", `${path} is damaged (${messageOf(cause)}). Download the model again.`);
}

export async function readTokenizerFiles(folder: string): Promise<TokenizerFiles> {
  const path = join(folder, "tokenizer.json");
  const text = await readText(path);
  if (text === undefined) {
    const advice = "Download the model again, or write the file with transformers' tokenizer.save_pretrained().";
    throw new InferenceError("INVALID_MODEL", `${path} is missing. ${advice}`);
  }
  const config = (await readConfig(join(folder, "tokenizer_config.json"))) ?? {};
  // transformers reads this older file only beside an older config.
  const legacy = config.added_tokens_decoder ? {} : await readConfig(join(folder, "special_tokens_map.json"));
  const settings = { ...config, ...legacy };
  const templateFile = await readText(join(folder, "chat_template.jinja"));
  const templates =
    templateFile === undefined ? templatesOf(config.chat_template) : new Map([["default", templateFile]]);

  try {
    const members = splitObject(text);
    const parse = (name: string) => JSON.parse(members.get(name) ?? "null", checkStage);
    const pipeline = ["normalizer", "pre_tokenizer"].map((name) => `"${name}":${JSON.stringify(parse(name))}`);
    const model = members.get("model");
    if (model === undefined) throw new Error("it has no model");
    const modelMembers = splitObject(model);
    checkMerges(modelMembers);
    const namedTokens = namedTokensOf(settings);
    return {
      path,
      core: `{${pipeline.join()},"model":${model}}`,
      unknown: JSON.parse(modelMembers.get("unk_token") ?? modelMembers.get("unk_id") ?? "null"),
      addedTokens: mergeAddedTokens(parse("added_tokens") ?? [], settings, namedTokens),
      decoder: flatten<Stage>(parse("decoder"), "decoders"),
      prefix: flatten<Processor>(parse("post_processor"), "processors").flatMap(prefixOf),
      namedTokens,
      templates,
    };
  } catch (cause) {
    throw damaged(path, cause);
  }
}

/** The unparsed members of a JSON object. Parsing the vocabulary here would make a string of every token and merge. */
function splitObject(text: string): Map<string, string> {
  const members = new Map<string, string>();
  let depth = 0;
  let keyStart = 0;
  let colon = 0;
  for (let i = 0; i < text.length; i++) {
    const char = text[i];
    if (char === '"') {
      for (i++; i < text.length && text[i] !== '"'; i++) if (text[i] === "\\") i++;
    } else if (char === "{" || char === "[") {
      if (depth++ === 0) keyStart = i + 1;
    } else if (depth === 1 && char === ":") {
      colon = i;
    } else if (depth === 1 && (char === "," || char === "}")) {
      if (colon > keyStart) members.set(JSON.parse(text.slice(keyStart, colon)), text.slice(colon + 1, i));
      if (char === "}") return members;
      keyStart = i + 1;
    } else if (char === "}" || char === "]") {
      depth--;
    }
  }
  throw new Error("it is not a complete JSON object");
}

function flatten<T>(stage: Record<string, unknown> | null, key: string): T[] {
  if (stage === null) return [];
  if (stage.type !== "Sequence") return [stage as T];
  return (stage[key] as Record<string, unknown>[]).flatMap((inner) => flatten<T>(inner, key));
}

interface Processor {
  cls?: [string, number];
  single?: { SpecialToken?: { id: string } }[];
  special_tokens?: Record<string, { ids: number[] }>;
}

function prefixOf({ cls, single = [], special_tokens }: Processor): number[] {
  const ids = cls ? [cls[1]] : [];
  for (const { SpecialToken } of single) {
    if (!SpecialToken) break;
    const token = special_tokens?.[SpecialToken.id];
    if (!token?.ids.every(isId)) throw new Error(`its post-processor has no id for ${SpecialToken.id}`);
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

function mergeAddedTokens(
  listed: AddedToken[],
  settings: Record<string, unknown>,
  namedTokens: Record<string, string>,
): AddedToken[] {
  const numbered = Object.entries(settings.added_tokens_decoder ?? {}).map(([id, token]) => ({ ...token, id: +id }));
  const tokens = new Map<string, AddedToken>();
  for (const token of [...listed, ...numbered] as AddedToken[]) {
    if (!isId(token.id) || typeof token.content !== "string")
      throw new Error(`bad added token ${JSON.stringify(token)}`);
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
