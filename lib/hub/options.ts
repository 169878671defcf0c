import { abortSignal, boolean, callback, nonEmptyString } from "../checks.js";
import { checkToken } from "./settings.js";

/**
 * A Hugging Face id ("owner/name" or "owner/name/file.gguf", either with an optional "@revision"), a folder or a .gguf
 * file. A path that exists wins.
 */
export type Source = string;

export interface Abortable {
  /** Cancels the call, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface LoadProgress {
  phase: "download" | "load";
  loadedBytes: number;
  totalBytes: number;
}

export interface HubOptions extends Abortable {
  /**
   * Within a phase, `loadedBytes` never falls and ends at `totalBytes`. A download reports about ten times a second,
   * and not at all if every file is cached. If this throws, the call rejects with that error.
   */
  onProgress?: ((progress: LoadProgress) => void) | undefined;
  /** An access token, for gated and private models. Default: HF_TOKEN, then the one saved by `hf auth login`. */
  token?: string | undefined;
  /** The cache's folder. Default: HF_HUB_CACHE, then $HF_HOME/hub, then ~/.cache/huggingface/hub. */
  cacheDir?: string | undefined;
  /** Make no request: a model that is not cached is NOT_FOUND. Default: HF_HUB_OFFLINE. */
  offline?: boolean | undefined;
}

export const hubRules = {
  signal: abortSignal,
  onProgress: callback<(progress: LoadProgress) => void>(),
  token: checkToken,
  cacheDir: nonEmptyString,
  offline: boolean,
};
