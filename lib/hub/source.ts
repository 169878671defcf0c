import { resolve } from "node:path";
import { invalid } from "../checks.js";
import { InferenceError } from "../errors.js";
import { statIfAny } from "./disk.js";
import { DEFAULT_REVISION, isRepoId, staysInside } from "./names.js";

export interface HubSource {
  id: string;
  /** A branch, a tag, refs/pr/N or a commit. Undefined if the source names none. */
  revision: string | undefined;
}

export function parseHubSource(source: string): HubSource | undefined {
  const [, id = "", revision] = /^([^@]*)(?:@(\S+))?$/.exec(source) ?? [];
  return isRepoId(id) && (revision === undefined || staysInside(revision)) ? { id, revision } : undefined;
}

export function formatHubSource(id: string, revision: string): string {
  return revision === DEFAULT_REVISION ? id : `${id}@${revision}`;
}

/** The absolute path of a local folder, or else a model on the hub. */
export async function locate(source: string): Promise<string | HubSource> {
  const expected = 'a folder, "owner/name" or "owner/name@revision"';
  if (source.includes("\0") || source.includes("://")) throw invalid("source", expected, source);
  const path = resolve(source);
  const found = await statIfAny(path);
  if (found?.isDirectory()) return path;
  if (/\.gguf(@|$)/i.test(source)) {
    throw new InferenceError("UNSUPPORTED", `${source} is GGUF, which is not supported. Use a safetensors checkpoint.`);
  }
  if (found) {
    throw new InferenceError("INVALID_ARGUMENT", `${path} is a file. Pass the folder that holds the config.json.`);
  }
  const hubSource = parseHubSource(source);
  if (hubSource) return hubSource;
  if (/^\w[^/]*\/[^/]*(@|$)/.test(source)) throw invalid("source", expected, source);
  throw new InferenceError("NOT_FOUND", `There is no folder ${path}. A source is ${expected}.`);
}
