import type { Stats } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";

export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Undefined if the path that `operation` needs does not exist. */
export async function ifAny<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(errnoOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** Follows links, so a broken one counts as missing. */
export function statIfAny(path: string): Promise<Stats | undefined> {
  return ifAny(stat(path));
}

export async function sizeIfAny(path: string): Promise<number | undefined> {
  return (await statIfAny(path))?.size;
}

export async function namesIn(folder: string): Promise<string[]> {
  return (await ifAny(readdir(folder))) ?? [];
}

/** The size of every file under a folder, by relative path. */
export async function sizesUnder(folder: string): Promise<Map<string, number>> {
  const paths = (await ifAny(readdir(folder, { recursive: true }))) ?? [];
  const stats = await Promise.all(paths.map((path) => statIfAny(join(folder, path))));
  return new Map(paths.flatMap((path, i) => (stats[i]?.isFile() ? [[path, stats[i].size]] : [])));
}
