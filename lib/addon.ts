// The functions of binding/, which trust their arguments.

declare const kind: unique symbol;
/** A native object. It lives until `release` or the collector, and for as long as native work needs it. */
export type Handle<Kind extends string> = { readonly [kind]: Kind };

/** What a job that reports through the channel takes first. */
export type Address = [channel: Handle<"channel">, id: number];

export type DType = "float32" | "float16" | "bfloat16" | "int32" | "uint32" | "uint8" | "bool";

export interface NativeTensor {
  handle: Handle<"tensor">;
  shape: number[];
  dtype: DType;
}

/** 0 picks the default for `threads`, `contextLength` and `groupSize`, and leaves the weights as stored for `bits`. */
export interface LoadSpec {
  folder: string;
  device: string;
  threads: number;
  contextLength: number;
  bits: number;
  groupSize: number;
  maxConcurrency: number;
  maxQueue: number;
}

export interface NativeModel {
  handle: Handle<"model">;
  modelType: string;
  device: string;
  contextLength: number;
  vocabSize: number;
  weightBytes: number;
}

export interface GenerationSpec {
  prompt: Uint32Array;
  maxTokens: number;
  stopTokens: readonly number[];
  temperature: number;
  topK: number;
  topP: number;
  minP: number;
  seed: number;
  repetitionPenalty: number;
  presencePenalty: number;
  frequencyPenalty: number;
  logitBias: [token: number, bias: number][];
  logprobs: number | undefined;
}

export interface Score {
  token: number;
  logprob: number;
}

export interface GenerationProgress {
  prefilled: number;
  /** Since the request left the queue. */
  seconds: number;
  /** Absent until the whole prompt has run. */
  token?: number;
  /** With `logprobs`: the token itself, then the alternatives. */
  scores?: Score[];
}

export interface ForwardSpec {
  session: Handle<"session">;
  /** How many of the session's tokens the new ones follow. */
  keep: number;
  tokens: Uint32Array;
  allLogits: boolean;
}

export interface Addon {
  connect(receive: (id: number, kind: number, payload: unknown) => void): Handle<"channel">;
  cancel(...address: Address): void;
  keepAlive(channel: Handle<"channel">, alive: boolean): void;
  release(handle: Handle<string>): void;
  shutDown(): void;

  systemInfo(...address: Address): void;
  loadModel(...args: [...Address, LoadSpec]): void;
  disposeModel(...args: [...Address, Handle<"model">]): void;
  generate(...args: [...Address, Handle<"model">, GenerationSpec]): void;
  openSession(model: Handle<"model">): Handle<"session">;
  forward(...args: [...Address, Handle<"model">, ForwardSpec]): void;

  /** `bytes` holds float32 for any float type. */
  tensorFrom(shape: number[], dtype: DType, bytes: Uint8Array): NativeTensor;
  tensorApply(name: string, inputs: Handle<"tensor">[], settings: number[][], dtype: DType | ""): NativeTensor[];
  readTensor(...args: [...Address, Handle<"tensor">]): void;
  copyValues(values: Handle<"values">, byteOffset: number, target: Uint8Array): void;
  loadTensors(...args: [...Address, path: string]): void;
  saveTensors(...args: [...Address, path: string, tensors: { name: string; handle: Handle<"tensor"> }[]]): void;
}
