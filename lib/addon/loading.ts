import type { Handle } from "./handles.js";
import type { MediaItem } from "./media.js";

/** 0 picks the default for `threads`, `groupSize` and `memoryLimit`, and leaves the weights as stored for `bits`. */
export interface WeightsSpec {
  folder: string;
  device: string;
  threads: number;
  bits: number;
  groupSize: number;
  mode: "affine" | "mxfp4" | "trellis";
  memoryLimit: number;
  /** Files that are not on disk, and that hide any others of their names: for a GGUF file, config.json and gguf.json. */
  made?: readonly FileHead[];
}

export interface DraftSpec {
  kind: "none" | "ngram" | "mtp" | "folder";
  /** For "folder". `files` are as WeightsSpec's `made`; unless it is `onDisk`, they are all that there is. */
  folder: string;
  files: readonly FileHead[] | undefined;
  onDisk: boolean;
  /** 0 lets the engine choose. */
  depth: number;
  tree: boolean;
  /** Or else it is the default, which serves only greedy replies with our CPU kernels. */
  asked: boolean;
}

export interface LoadSpec extends WeightsSpec {
  draft: DraftSpec;
  /** 0 picks the default. */
  contextLength: number;
  maxConcurrency: number;
  maxQueue: number;
  /** Empty picks the default, for both. */
  kvEncoding: string;
  kvLayout: string;
  /** -1 picks the default, and 0 keeps nothing in memory. */
  prefixBytes: number;
  /** Whether calls reuse each other's prefixes at all. */
  sharePrefixes: boolean;
  /** An absolute path, or empty for no disk tier. */
  prefixDir: string;
  prefixDiskBytes: number;
  /** The most that a mixture's experts may hold, or 0 to keep them all. */
  expertBytes: number;
  /** Experts that stay once they have been read. */
  pinnedExperts: [layer: number, expert: number][];
  /** An absolute path, made on demand, for the files of experts that `bits` quantizes. */
  expertDir: string;
  /** This package's version. Caches on disk are used only by the release that wrote them. */
  release: string;
  /** In the process of a rank, once it has joined. `names` are for messages. */
  cluster?: { names: string[]; rank: number; split: "tensor" | "pipeline" };
}

/** A file of a checkpoint, known by its size and its first bytes: the whole of a JSON file, or the header of weights. */
export interface FileHead {
  name: string;
  size: number;
  head: Uint8Array;
}

export interface NativeEstimate {
  /** Whether the weights, `workBytes` and `cacheBytes` are within `limitBytes`. */
  fits: boolean;
  weightBytes: number;
  /** Of the encoders of pictures and sound. They load on first use, so neither `weightBytes` nor `fits` counts them. */
  encoderBytes: number;
  /** For the activations of one step. */
  workBytes: number;
  /** For one sequence of `contextLength`: that which was asked for, or else that which loading would pick. */
  cacheBytes: number;
  contextLength: number;
  /** The longest that fits and that the model is made for, or 0. */
  maxContextLength: number;
  kvBytesPerToken: number;
  limitBytes: number;
  /** Of a lone reply, from a short measurement. Only on a CPU. */
  tokensPerSecond?: number;
}

export interface NativeStats {
  activeRequests: number;
  memoryBytes: number;
  prefixCacheBytes: number;
  /** How many media items have been through an encoder since the model was loaded. */
  encodedMedia: number;
  experts?: { hits: number; misses: number; residentBytes: number; bytesRead: number };
  /** lib/cluster adds it. */
  cluster?: { steps: number; exchanges: number; exchangedBytes: number };
}

export interface NativeModel {
  handle: Handle<"model">;
  modelType: string;
  device: string;
  contextLength: number;
  vocabSize: number;
  weightBytes: number;
  /** Unless it is 0, it writes by denoising this many tokens at a time. */
  canvas: number;
  /** The kinds of media item that the checkpoint has an encoder for. It loads on first use. */
  media: MediaItem["kind"][];
  /** lib/cluster adds it. */
  ranks?: (NativeShare["members"][number] & { host: string })[];
}

/** What loading gives with `cluster`. Its `weightBytes` are this rank's. */
export interface NativeShare extends NativeModel {
  stage: Handle<"stage">;
  members: { firstLayer: number; layers: number; weightBytes: number }[];
}
