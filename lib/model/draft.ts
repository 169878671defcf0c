import { join } from "node:path";
import type { DraftSpec, FileHead } from "../addon/loading.js";
import { boolean, type Check, checkOptions, integer, invalid, isRecord, nonEmptyString, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";
import { describeLocalGguf } from "../gguf/local.js";
import { statIfAny } from "../hub/disk.js";
import { type HubOptions, resolveModel, type Source } from "../hub/index.js";
import { MTP_CONFIG, MTP_FOLDER } from "../hub/selection.js";
import { isDraftHead } from "../model-files.js";
import { type Codec, loadCodec } from "../text/index.js";

export interface DraftOptions {
  /** A smaller model with the same tokenizer, or a drafter that was made for this model. Its config says which. */
  source?: Source | undefined;
  /** In place of `source`: "ngram" copies from the prompt and the reply, and "mtp" uses the checkpoint's own head. */
  kind?: "ngram" | "mtp" | undefined;
  /** Guess this many tokens ahead in every step, from 1 to 16. Default: as many as are measured to save time, or none. */
  depth?: number | undefined;
  /** Also verify runners-up. For "ngram" and a smaller model, if this one has no recurrent layers. Default false. */
  tree?: boolean | undefined;
}

const kind = oneOf("ngram", "mtp");
const rules = { source: nonEmptyString, kind, depth: integer(1, 16), tree: boolean };

export const draft: Check<DraftOptions | false> = (value, name) => {
  if (value === false) return value;
  if (value === "ngram" || value === "mtp") return { kind: value };
  if (!isRecord(value)) throw invalid(name, '"ngram", "mtp", { source } or false', value);
  const checked = checkOptions(value, rules, name);
  if ((checked.source === undefined) !== (checked.kind === undefined)) return checked;
  throw new InferenceError("INVALID_ARGUMENT", `${name} needs either source or kind, and not both.`);
};

/** Where the addon finds a drafter's files. */
export type DraftFiles = Pick<DraftSpec, "folder" | "files" | "onDisk">;

export function draftSpec(options: DraftOptions | false | undefined, files?: DraftFiles): DraftSpec {
  const { kind = "ngram", depth = 0, tree = false } = options || {};
  return {
    kind: options === false ? "none" : files ? "folder" : kind,
    depth,
    tree,
    asked: options !== undefined,
    ...(files ?? { folder: "", files: undefined, onDisk: false }),
  };
}

type WithDraft = { draft?: DraftOptions | false };

export const draftSource = (options: WithDraft) => (options.draft || undefined)?.source;
export const wantsMtp = (options: WithDraft) => (options.draft || undefined)?.kind === "mtp";

export interface Drafter extends DraftFiles {
  source: Source;
  gguf: string | undefined;
}

/** The drafter for the model in `modelFolder`, if it has files of its own. */
export async function resolveDrafter(
  modelFolder: string,
  options: HubOptions & WithDraft,
): Promise<Drafter | undefined> {
  const isSplit = wantsMtp(options) && (await statIfAny(join(modelFolder, MTP_CONFIG)));
  const source = isSplit ? join(modelFolder, MTP_FOLDER) : draftSource(options);
  if (source === undefined) return undefined;
  const { folder, parts } = await resolveModel(source, options);
  const files: FileHead[] | undefined = parts.length > 0 ? (await describeLocalGguf(folder, parts)).made : undefined;
  return { source, folder, files, onDisk: true, gguf: parts[0] };
}

/** Control tokens aside: the sizes of a family often differ in those. */
function firstDifference(own: Codec, other: Codec): number | undefined {
  const [a, b] = [own.vocabulary(), other.vocabulary()];
  const bytesOf = ({ bytes, offsets }: typeof a, id: number) => bytes.subarray(offsets[id], offsets[id + 1]);
  for (let id = 0; id + 1 < Math.min(a.offsets.length, b.offsets.length); id++) {
    const [first, second] = [bytesOf(a, id), bytesOf(b, id)];
    if (first.length > 0 && second.length > 0 && Buffer.compare(first, second) !== 0) return id;
  }
  return undefined;
}

export async function checkTokenizer(drafter: Drafter, codec: Codec): Promise<void> {
  if (!drafter.gguf && (await isDraftHead(drafter.folder))) return;
  const other = await loadCodec(drafter.folder, drafter.gguf);
  await other.dispose();
  const id = firstDifference(codec, other);
  if (id === undefined) return;
  const [own, theirs] = [codec, other].map((each) => JSON.stringify(each.decode([id])));
  const fault = `The drafter ${drafter.source} has another tokenizer: its token ${id} is ${theirs}, and the model's is ${own}.`;
  throw new InferenceError("INVALID_MODEL", `${fault} Use a smaller model of the same family, or draft: "ngram".`);
}
