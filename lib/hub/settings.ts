import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { invalid, number } from "../checks.js";
import { InferenceError } from "../errors.js";
import { readText } from "../model-files.js";
import type { HubOptions } from "./options.js";

export interface Connection {
  /** With no trailing slash. */
  endpoint: string;
  token: string | undefined;
  /** How long the server may stay silent. */
  stallMs: number;
  /** Tries in a row that may fail. */
  attempts: number;
}

function pathFromEnv(name: string): string | undefined {
  return process.env[name]?.replace(/^~(?=\/|$)/, homedir) || undefined;
}

function hubHome(): string {
  return pathFromEnv("HF_HOME") ?? join(pathFromEnv("XDG_CACHE_HOME") ?? join(homedir(), ".cache"), "huggingface");
}

export function cacheDirOf(options: HubOptions): string {
  return resolve(options.cacheDir ?? pathFromEnv("HF_HUB_CACHE") ?? join(hubHome(), "hub"));
}

export function isOffline(options: HubOptions): boolean {
  return options.offline ?? /^(1|on|yes|true)$/i.test(process.env.HF_HUB_OFFLINE ?? "");
}

/** Unlike other checks, this never shows the value. */
export function checkToken(value: unknown, name: string): string {
  if (typeof value === "string" && /^[!-~]+$/.test(value.trim())) return value.trim();
  throw new InferenceError("INVALID_ARGUMENT", `${name} must be a Hugging Face access token, such as "hf_...".`);
}

async function defaultToken(): Promise<string | undefined> {
  if (process.env.HF_TOKEN) return checkToken(process.env.HF_TOKEN, "HF_TOKEN");
  const path = pathFromEnv("HF_TOKEN_PATH") ?? join(hubHome(), "token");
  const saved = await readText(path);
  return saved?.trim() ? checkToken(saved, `The content of ${path}`) : undefined;
}

export async function connectionOf(options: HubOptions): Promise<Connection> {
  const endpoint = process.env.HF_ENDPOINT || "https://huggingface.co";
  if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint)) {
    throw invalid("HF_ENDPOINT", "an http or https address", endpoint);
  }
  const stallSeconds = number(0.001, 2e6)(Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT || 30), "HF_HUB_DOWNLOAD_TIMEOUT");
  return {
    endpoint: endpoint.replace(/\/+$/, ""),
    token: options.token ?? (await defaultToken()),
    stallMs: stallSeconds * 1000,
    attempts: 5,
  };
}
