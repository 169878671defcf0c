import { isRecord } from "../checks.js";
import { staysInside } from "./names.js";

/** As huggingface_hub stores it under trees/. */
export interface ListedFile {
  size: number;
  /** Git's SHA-1: of the content, or for an LFS file of its pointer. */
  blob_id: string;
  lfs_sha256?: string;
  lfs_size?: number;
  xet_hash?: string;
}

/** Every file of a repository at one commit, by path. */
export type Listing = Map<string, ListedFile>;

/** The hash of the content, which is also its blob's name. */
export function hashOf(file: ListedFile): string {
  return file.lfs_sha256 ?? file.blob_id;
}

/** Paths and hashes become file names, so none is used before it passes this. */
export function isSound(path: unknown, file: unknown): boolean {
  return (
    typeof path === "string" &&
    staysInside(path) &&
    isRecord(file) &&
    Number.isSafeInteger(file.size) &&
    (file.size as number) >= 0 &&
    /^[0-9a-f]{40}$/.test(String(file.blob_id)) &&
    (file.lfs_sha256 === undefined || /^[0-9a-f]{64}$/.test(String(file.lfs_sha256)))
  );
}

export function formatListing(listing: Listing): string {
  return JSON.stringify({ format_version: 1, files: Object.fromEntries(listing) });
}

/** Undefined if it is damaged or in a later format: it can be fetched again. */
export function parseListing(text: string): Listing | undefined {
  try {
    const { format_version, files } = JSON.parse(text);
    const entries = Object.entries<ListedFile>(files);
    return format_version === 1 && entries.every((entry) => isSound(...entry)) ? new Map(entries) : undefined;
  } catch {
    return undefined;
  }
}
