// The app talks to rank 0, its child. Rank 0 talks to each worker, which passes messages to and from its own child.

import type { LoadSpec, NativeStats } from "../addon/loading.js";
import { type ErrorCode, InferenceError, messageOf } from "../errors.js";
import type { ClusterSettings } from "./options.js";

export const RELEASE: string = require("../../package.json").version;

export interface Failure {
  code: ErrorCode;
  message: string;
}

export function failureOf(error: unknown): Failure {
  return { code: error instanceof InferenceError ? error.code : "INTERNAL", message: messageOf(error) };
}

/** What a worker is to load. `options` are those of `loadModel` that every rank must share. */
export interface Job {
  source: string;
  options: Record<string, unknown>;
}

/** A worker's own options. They win over the job's. */
export interface WorkerSettings {
  source?: string | undefined;
  options: Record<string, unknown>;
}

/** Who the ranks are. */
export interface Roster extends Omit<ClusterSettings, "hosts" | "secret"> {
  rank: number;
  names: string[];
  /** Where each listens for MLX's own traffic. */
  addresses: string[];
}

type Beat = { type: "beat" };
type Failed = { type: "failed" } & Failure;

export type ToWorker =
  | Beat
  | { type: "proof"; nonce: string; proof: string; release: string }
  | ({ type: "job" } & Job)
  | { type: "join"; roster: Roster }
  | { type: "wake" };

export type FromWorker =
  | Beat
  | Failed
  | { type: "hello"; nonce: string }
  | { type: "welcome"; proof: string }
  | { type: "ready"; address: string }
  | { type: "loaded" };

export type ToFollower = ToWorker | { type: "follow"; job: Job; settings: WorkerSettings; host: string };

/** A native object in rank 0. The app numbers those that it needs at once, below zero. */
export interface RemoteHandle {
  remoteHandle: number;
}

export type ToLeader =
  | { type: "lead"; cluster: ClusterSettings; job: Job; spec: LoadSpec }
  | { type: "call"; id: number; name: string; args: unknown[] }
  | { type: "cancel"; id: number }
  | { type: "open"; session: RemoteHandle }
  | ({ type: "release" } & RemoteHandle);

/** The load is the call with this id. */
export const LOAD_ID = 0;

export type FromLeader = { stats?: NativeStats | undefined } & (
  | Beat
  | Failed
  | { type: "progress" | "result"; id: number; payload: unknown }
  | { type: "logits"; id: number; shape: number[]; values: ArrayLike<number> }
  | ({ type: "error"; id: number } & Failure)
);
