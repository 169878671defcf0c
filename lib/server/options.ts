import {
  abortSignal,
  byteCount,
  type Check,
  callback,
  checkOptions,
  integer,
  invalid,
  listOf,
  nonEmptyString,
} from "../checks.js";
import { InferenceError } from "../errors.js";
import type { Abortable } from "../index.js";
import { checkModels, type ServedModel } from "./models.js";

/** `signal` cancels the start. It does not stop a server that has started. */
export interface ServeOptions extends Abortable {
  /** By the name that requests use. */
  models: Readonly<Record<string, ServedModel>>;
  /** The address to listen on. Default "127.0.0.1", which only this machine can reach. */
  host?: string | undefined;
  /** 0 takes a free one. Default 8080. */
  port?: number | undefined;
  /** Every route but /health then needs `Authorization: Bearer <apiKey>`. */
  apiKey?: string | undefined;
  /** Further names for the Host header, without a port, or "*". Default: `host` and loopback, and off loopback any IP address. */
  allowedHosts?: readonly string[] | undefined;
  /** Web pages that may call it, such as "http://localhost:5173", or "*". They get CORS headers. Default: none. */
  allowedOrigins?: readonly string[] | undefined;
  /** For each model, running or waiting. Further ones get 429. Default 64. */
  maxRequests?: number | undefined;
  /** Of a JSON body. Default 16 MB. */
  maxBodyBytes?: number | undefined;
  /** Of a form with an audio file. Default 100 MB. */
  maxUploadBytes?: number | undefined;
  /** A client that takes nothing of its response for this long, or at most twice that, is dropped. Default 30,000. */
  sendTimeoutMs?: number | undefined;
  /** Gets each failure that is the server's own, and not the request's. What it throws is dropped. */
  onError?: ((error: unknown) => void) | undefined;
}

/** In lower case, without the port, and with an IPv6 address in brackets. */
export function hostnameOf(authority: string): string | undefined {
  const url = `http://${authority}`;
  return /^[^/\\@?#\s]+$/.test(authority) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

const hostname: Check<string> = (value, name) => {
  const text = nonEmptyString(value, name);
  const found = text === "*" ? text : !/:\d*$|\*/.test(text) && hostnameOf(text);
  if (!found) throw invalid(name, 'a name without a scheme or a port, such as "models.internal", or "*"', value);
  return found;
};

// Not through URL, which gives no origin for the schemes of Electron apps and browser extensions.
const origin: Check<string> = (value, name) => {
  const text = nonEmptyString(value, name).toLowerCase().replace(/\/$/, "");
  if (/^(\*|null|[a-z][\w+.-]*:\/\/[^/*\s]+)$/.test(text))
    return text.replace(/^(http:.*):80$|^(https:.*):443$/, "$1$2");
  throw invalid(name, 'a scheme and a host, such as "http://localhost:5173", or "*"', value);
};

const apiKey: Check<string> = (value, name) => {
  if (typeof value === "string" && /^[!-~]+$/.test(value)) return value;
  throw new InferenceError("INVALID_ARGUMENT", `${name} must be one or more ASCII characters, with no spaces.`);
};

const rules = {
  models: checkModels,
  host: nonEmptyString,
  port: integer(0, 65_535),
  apiKey,
  allowedHosts: listOf(hostname, 1000),
  allowedOrigins: listOf(origin, 1000),
  maxRequests: integer(1, 10_000),
  maxBodyBytes: byteCount(1),
  maxUploadBytes: byteCount(1),
  sendTimeoutMs: integer(1, 2 ** 31 - 1),
  onError: callback<(error: unknown) => void>(),
  signal: abortSignal,
};

export type Settings = ReturnType<typeof checkServeOptions>;

export function checkServeOptions(given: unknown) {
  const options = checkOptions(given, rules, "serve");
  return {
    host: "127.0.0.1",
    port: 8080,
    allowedHosts: [],
    allowedOrigins: [],
    maxRequests: 64,
    maxBodyBytes: 16e6,
    maxUploadBytes: 100e6,
    sendTimeoutMs: 30_000,
    ...options,
    models: options.models ?? checkModels(undefined, "models"),
  };
}

export function report({ onError }: Settings, error: unknown): void {
  Promise.resolve(error)
    .then(onError)
    .catch(() => {});
}
