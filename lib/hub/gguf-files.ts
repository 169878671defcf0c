// Which of the files in a folder or a repository make up a GGUF model. Only their names are looked at.

import { basename } from "node:path";
import { InferenceError } from "../errors.js";

const PART = /-\d{5}(-of-(\d{5})\.gguf)$/i;
/** Projectors, importance matrices and draft heads, which lie beside models. */
const COMPANION = /mmproj|(^|\.)imatrix|^mtp-/i;
const MAX_SHOWN = 40;

export const isGguf = (path: string) => /\.gguf$/i.test(path);

const numbered = (path: string, part: number) => path.replace(PART, `-${String(part).padStart(5, "0")}$1`);

/** A model goes by the name of its first part. */
export const firstPart = (path: string) => numbered(path, 1);

export function partsOf(path: string): string[] {
  return Array.from({ length: Number(PART.exec(path)?.[2]) || 1 }, (_, i) => numbered(path, i + 1));
}

function ggufModelsIn(paths: string[]): string[] {
  return [...new Set(paths.filter(isGguf).map(firstPart))].sort();
}

function listOf(models: string[]): string {
  const more = models.length > MAX_SHOWN ? ` and ${models.length - MAX_SHOWN} more` : "";
  return `${models.slice(0, MAX_SHOWN).join(", ")}${more}`;
}

/** The parts of the model to which `file` belongs, or else of the only one. None if there is no such model. */
export function selectGguf(owner: string, paths: string[], file?: string): string[] {
  const all = ggufModelsIn(paths);
  const models = all.filter((path) => !COMPANION.test(basename(path)));
  if (file !== undefined && !paths.includes(file)) {
    const wayOut = all.length > 0 ? `It has: ${listOf(all)}.` : "It has no GGUF file at all.";
    throw new InferenceError("NOT_FOUND", `${owner} has no ${file}. ${wayOut}`);
  }
  if (file === undefined && models.length > 1) {
    const message = `${owner} has several GGUF models. Name one, as in ${owner}/${models[0]}. They are: ${listOf(models)}.`;
    throw new InferenceError("INVALID_ARGUMENT", message);
  }
  const chosen = file ?? models[0];
  const parts = chosen === undefined ? [] : partsOf(chosen);
  const present = new Set(paths);
  const missing = parts.find((part) => !present.has(part));
  if (!missing) return parts;
  throw new InferenceError("INVALID_MODEL", `${owner} lacks ${missing}. Put all the model's parts in one folder.`);
}
