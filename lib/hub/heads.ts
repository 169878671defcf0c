import { basename } from "node:path";
import type { FileHead } from "../addon/loading.js";
import { nonEmptyString } from "../checks.js";
import { InferenceError } from "../errors.js";
import { describeGguf } from "../gguf/describe.js";
import { parseConfig } from "../model-files.js";
import { isGguf } from "./gguf-files.js";
import { runJob } from "./job.js";
import type { HubOptions } from "./options.js";
import { type Peek, peekHub, peekInto, peekLocal } from "./peek.js";
import { isModuleFile, MTP_CONFIG, MTP_FOLDER, selectFiles, WEIGHT_INDEX } from "./selection.js";
import { locate } from "./source.js";

const CONFIGS = ["config.json", "kv_config.json", WEIGHT_INDEX];
/** Holds most headers, which saves a second request. */
const FIRST_BYTES = 65_536;
/** For all of a model's configs and headers together. */
const MAX_BYTES = 200e6;
const PARALLEL_FILES = 8;

export interface Heads {
  /** The folder or the hub id, for messages. */
  name: string;
  files: FileHead[];
  downloadBytes: number;
  /** Of the head in the checkpoint's mtp folder, if there is one and it was asked for. */
  mtp?: Heads;
}

/** What the native loader would read before the weights, with nothing added to the cache. */
export function readHeads(source: unknown, options: HubOptions, withMtp = false): Promise<Heads> {
  return runJob(options.signal, async (job) => {
    const place = await locate(nonEmptyString(source, "source"));
    const peek = await ("id" in place ? peekHub(place, options, job.signal) : peekLocal(place));
    const heads = await headsOf(peek);
    return withMtp && peek.sizes.has(MTP_CONFIG) ? { ...heads, mtp: await headsOf(peekInto(peek, MTP_FOLDER)) } : heads;
  });
}

async function ggufHeads({ name, sizes, read }: Peek, paths: string[]): Promise<FileHead[]> {
  const parts = paths.map((path) => ({
    path: `${name}/${path}`,
    size: sizes.get(path) ?? 0,
    read: (start: number, end: number) => read(path, start, end),
  }));
  const { made } = await describeGguf(parts);
  return [...made, ...parts.map(({ path, size }) => ({ name: basename(path), size, head: new Uint8Array() }))];
}

async function headsOf(peek: Peek): Promise<Heads> {
  const { name, sizes, ggufFile, read, missingBytes } = peek;
  let budget = MAX_BYTES;
  const take = async (path: string, length: number) => {
    budget -= length;
    if (budget >= 0) return length > 0 ? read(path, 0, length) : Buffer.alloc(0);
    const fault = `With ${path}, the configs and headers of ${name} are over the limit of ${MAX_BYTES / 1e6} MB.`;
    throw new InferenceError("INVALID_MODEL", `${fault} Use another source.`);
  };
  const heads = new Map<string, FileHead>();
  const readHead = async (path: string): Promise<FileHead> => {
    const size = sizes.get(path) ?? 0;
    let head = await take(path, CONFIGS.includes(path) ? size : Math.min(size, FIRST_BYTES));
    if (path.endsWith(".safetensors") && head.length >= 8) {
      const end = 8 + Number(head.readBigUInt64LE());
      // An end past the file's is left for the loader to explain.
      if (end > head.length && end <= size) head = await take(path, end);
    }
    heads.set(path, { name: path, size, head });
    return { name: path, size, head };
  };

  const readIndex = async () =>
    parseConfig(new TextDecoder().decode((await readHead(WEIGHT_INDEX)).head), `${name}/${WEIGHT_INDEX}`);
  const paths = await selectFiles(name, [...sizes.keys()], readIndex, ggufFile);
  const isWeights = (path: string) =>
    path.endsWith(".safetensors") && !isModuleFile(path) && !path.startsWith(MTP_FOLDER);
  const wanted = paths.filter((path) => !heads.has(path) && (CONFIGS.includes(path) || isWeights(path)));
  for (let start = 0; start < wanted.length; start += PARALLEL_FILES) {
    await Promise.all(wanted.slice(start, start + PARALLEL_FILES).map(readHead));
  }
  const missing = await Promise.all(paths.map(missingBytes));
  return {
    name,
    files: paths.some(isGguf) ? await ggufHeads(peek, paths) : [...heads.values()],
    downloadBytes: missing.reduce((sum, bytes) => sum + bytes, 0),
  };
}
