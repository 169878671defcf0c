// A checkpoint is a text file that only grows. Its first line is the header. Each later line is a JSON list of draws,
// after a checksum of that list and of the last sound line's checksum. A reader skips the lines that do not follow in
// that chain, which deals with a torn write, with damage, and with two processes that write at once.

import { createHash } from "node:crypto";
import type { GenerationSpec, Score } from "../addon/generation.js";
import type { NativeModel } from "../addon/loading.js";
import { InferenceError } from "../errors.js";
import { constraintIdentity } from "../grammar/index.js";
import { offered } from "../tools/options.js";
import type { CheckedGenerateOptions } from "./generate-options.js";

const MAGIC = "mlx-inference checkpoint";
const VERSION = 1;
const SUM_LENGTH = 16;
export const MAX_HEADER_BYTES = 256;

export interface Draw {
  token: number;
  scores?: Score[] | undefined;
}

type Row = [token: number, ...scores: [token: number, logprob: number][]];

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const sumOf = (text: string) => sha256(text).slice(0, SUM_LENGTH);

/**
 * Names all that decides which tokens are drawn and kept, but not how many. Saved files depend on every byte of this,
 * so a new option may be added only when it is set.
 */
export function identityOf(
  { modelType, vocabSize }: NativeModel,
  spec: GenerationSpec,
  options: CheckedGenerateOptions,
): string {
  const { seed, stop = [], tools, toolChoice, parallelToolCalls, reasoning, banned, xtc, curve } = options;
  const constraint = constraintIdentity(options) ?? undefined;
  const optional = {
    constraint,
    tools: tools && offered(tools),
    toolChoice,
    parallelToolCalls,
    reasoning,
    banned,
    xtc,
    curve,
    adapter: options.adapter?.identity,
    media: spec.media?.map(({ key }) => Buffer.from(key).toString("hex")),
  };
  return sha256(
    JSON.stringify([
      [modelType, vocabSize],
      spec.prompt.join(),
      [spec.temperature, spec.topK, spec.topP, spec.minP, seed ?? null],
      [spec.repetitionPenalty, spec.presencePenalty, spec.frequencyPenalty],
      spec.logitBias.map((pair) => pair.join()).sort(),
      [...spec.stopTokens].sort((a, b) => a - b),
      [...stop].sort(),
      spec.logprobs ?? null,
      ...Object.entries(optional).filter(([, value]) => value !== undefined),
    ]),
  );
}

export function formatHeader(identity: string, seed: number): string {
  const fields = `${MAGIC} ${VERSION} ${identity} ${seed}`;
  return `${fields} ${sumOf(fields)}`;
}

/** Returns the seed, if this is the header of the call with that identity. */
export function checkHeader(header: string, identity: string, path: string): number {
  const refuse = (code: InferenceError["code"], fault: string, advice = "Delete it, or choose another path.") =>
    new InferenceError(code, `${path} ${fault}. ${advice}`);
  if (!header.startsWith(`${MAGIC} `)) throw refuse("INVALID_ARGUMENT", "is not a checkpoint", "Choose another path.");
  const [version, saved = "", seed] = header.slice(MAGIC.length + 1).split(" ");
  if (Number(version) > VERSION) {
    throw refuse("UNSUPPORTED", `is a checkpoint of version ${Number(version)}`, "Upgrade mlx-inference to use it.");
  }
  if (header !== formatHeader(saved, Number(seed))) throw refuse("IO_FAILED", "is a damaged checkpoint");
  if (saved !== identity) {
    throw refuse("INVALID_ARGUMENT", "is the checkpoint of a call with another prompt, options or model");
  }
  return Number(seed);
}

/** The lines after a header. */
export class Chain {
  #sum: string;

  constructor(header: string) {
    this.#sum = header.slice(-SUM_LENGTH);
  }

  /** The line's draws, or none if it does not come next. */
  read(line: string): Draw[] {
    const json = line.slice(SUM_LENGTH + 1);
    const sum = sumOf(this.#sum + json);
    if (!line.startsWith(sum)) return [];
    this.#sum = sum;
    return (JSON.parse(json) as Row[]).map(([token, ...scores]) => ({
      token,
      scores: scores.map(([token, logprob]) => ({ token, logprob })),
    }));
  }

  write(draws: Draw[]): string {
    const json = JSON.stringify(
      draws.map(({ token, scores = [] }) => [token, ...scores.map((score) => [score.token, score.logprob])]),
    );
    this.#sum = sumOf(this.#sum + json);
    return `${this.#sum} ${json}`;
  }
}
