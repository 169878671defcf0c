import { basename, dirname, join, resolve } from "node:path";
import { invalid } from "../checks.js";
import { InferenceError } from "../errors.js";
import { namesIn, statIfAny } from "./disk.js";
import { isGguf, selectGguf } from "./gguf-files.js";
import { DEFAULT_REVISION, isRepoId, staysInside } from "./names.js";
import { hasCheckpoint } from "./selection.js";

export const HUB_SOURCES = '"owner/name" or "owner/name/file.gguf", with an optional "@revision" at the end';

export interface HubSource {
  id: string;
  /** A branch, a tag, refs/pr/N or a commit. Undefined if the source names none. */
  revision: string | undefined;
  /** The path of a GGUF file in the repository, if the source names one. */
  file: string | undefined;
}

/** A model on disk. */
export interface Place {
  folder: string;
  /** The names of a GGUF model's files, in order. None for a checkpoint. */
  parts: string[];
}

export const pathOf = ({ folder, parts }: Place) => join(folder, parts[0] ?? "");

export function parseHubSource(source: string): HubSource | undefined {
  const [, id = "", file, revision] = /^([^@/]*\/[^@/]*)(?:\/([^@]+))?(?:@(\S+))?$/.exec(source) ?? [];
  const isSoundFile = file === undefined || (isGguf(file) && staysInside(file));
  const isSoundRevision = revision === undefined || (staysInside(revision) && !isGguf(revision));
  return isRepoId(id) && isSoundFile && isSoundRevision ? { id, revision, file } : undefined;
}

export function formatHubSource(id: string, revision: string, file?: string): string {
  return `${id}${file ? `/${file}` : ""}${revision === DEFAULT_REVISION ? "" : `@${revision}`}`;
}

async function localPlace(folder: string, file?: string): Promise<Place> {
  const names = await namesIn(folder);
  if (file === undefined && hasCheckpoint(names)) return { folder, parts: [] };
  const candidates = names.filter(isGguf);
  const stats = await Promise.all(candidates.map((name) => statIfAny(join(folder, name))));
  // A file system that ignores case finds a file under a name that it does not list.
  const files = [...candidates.filter((_, i) => stats[i]?.isFile()), ...(file ? [file] : [])];
  return { folder, parts: selectGguf(folder, files, file) };
}

/** A model on disk, with an absolute path, or else one on the hub. */
export async function locate(source: string): Promise<Place | HubSource> {
  const expected = `a folder, a .gguf file, or ${HUB_SOURCES}`;
  if (source.includes("\0") || source.includes("://")) throw invalid("source", expected, source);
  const path = resolve(source);
  const found = await statIfAny(path);
  if (found?.isDirectory()) return localPlace(path);
  if (found?.isFile() && isGguf(path)) return localPlace(dirname(path), basename(path));
  if (found) {
    const message = `${path} is a file. Pass the folder that holds the config.json, or a file whose name ends in .gguf.`;
    throw new InferenceError("INVALID_ARGUMENT", message);
  }
  const hubSource = parseHubSource(source);
  if (hubSource) return hubSource;
  if (/^\w[^/]*\/[^/]*(@|$)/.test(source)) throw invalid("source", expected, source);
  throw new InferenceError(
    "NOT_FOUND",
    `There is no ${isGguf(path) ? "file" : "folder"} ${path}. A source is ${expected}.`,
  );
}
