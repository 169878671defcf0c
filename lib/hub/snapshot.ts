import { InferenceError } from "../errors.js";
import { isDraftHead, readConfig } from "../model-files.js";
import { lenderFor } from "./borrowed.js";
import type { RepoCache } from "./cache.js";
import { sizesUnder } from "./disk.js";
import { isGguf } from "./gguf-files.js";
import { selectFiles, TOKENIZER, WEIGHT_INDEX } from "./selection.js";

/** "presumed": it looks whole, but with no listing we cannot tell whether, say, a chat template was left out. */
export type SnapshotState = "complete" | "presumed" | "partial";

/** With the files that the model needs, if they can be told. */
export async function inspectSnapshot(
  cache: RepoCache,
  commit: string,
  ggufFile?: string,
): Promise<{ state: SnapshotState; needed: string[] }> {
  const [listing, sizes] = await Promise.all([cache.readListing(commit), sizesUnder(cache.snapshotPath(commit))]);
  const paths = [...(listing ?? sizes).keys()];
  let needed: string[];
  try {
    needed = await selectFiles(cache.id, paths, () => readConfig(cache.snapshotPath(commit, WEIGHT_INDEX)), ggufFile);
  } catch (error) {
    if (error instanceof InferenceError && error.code !== "IO_FAILED") return { state: "partial", needed: [] };
    throw error;
  }
  if (listing) {
    const isWhole = needed.every((path) => sizes.get(path) === listing.get(path)?.size);
    return { state: isWhole ? "complete" : "partial", needed };
  }
  if (needed.some(isGguf)) return { state: "presumed", needed };
  const lacksIndex = !sizes.has(WEIGHT_INDEX) && needed.some((path) => /-of-\d+\.safetensors$/.test(path));
  const folder = cache.snapshotPath(commit);
  const lacksTokenizer = !sizes.has(TOKENIZER) && !(await lenderFor(folder)) && !(await isDraftHead(folder));
  return { state: lacksIndex || lacksTokenizer ? "partial" : "presumed", needed };
}
