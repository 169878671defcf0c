import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { type EmbedderOptions, type LoadOptions, loadEmbedder, loadReranker, type Resource } from "../../lib/index.js";
import { withAddon } from "../../lib/native.js";
import { newFolder } from "../model/support.js";
import { ROOT } from "../support.js";

/** As scripts/oracles/encoders.py describes them. */
export interface Case {
  text: string;
  role?: "query" | "document";
  query: string;
  instruction?: string;
  tokens: number[];
  firstLength: number;
  skipped: number;
  count: number;
  raw: number[];
  vector: number[];
  score: number;
}

const FIXTURES = join(ROOT, "test/fixtures/encoders");
export const fixture = (name: string) => join(FIXTURES, name);
export const readJson = (...path: string[]) => JSON.parse(readFileSync(join(...path), "utf8"));
export const expectedOf = (name: string): { output: string; maxTokens: number; cases: Case[] } =>
  readJson(fixture(name), "expected.json");

const reranks = (name: string) => ["classifier", "tokens"].includes(expectedOf(name).output);
export const EMBEDDERS = readdirSync(FIXTURES).filter((name) => !reranks(name));
export const RERANKERS = readdirSync(FIXTURES).filter(reranks);

export type Changes = Record<string, string | null | object>;

/** A copy of a fixture. A file or folder is removed by null, replaced by text or a list, or merged with an object. */
export function changed(name: string, files: Changes): string {
  const folder = newFolder();
  cpSync(fixture(name), folder, { recursive: true });
  for (const [file, change] of Object.entries(files)) {
    const path = join(folder, file);
    if (change === null) rmSync(path, { recursive: true });
    else if (typeof change === "string") writeFileSync(path, change);
    else if (Array.isArray(change)) writeFileSync(path, JSON.stringify(change));
    else writeFileSync(path, JSON.stringify({ ...(existsSync(path) ? readJson(path) : {}), ...change }));
  }
  return folder;
}

async function forThisTest<T extends Resource>(loading: Promise<T>): Promise<T> {
  const resource = await loading;
  onTestFinished(() => resource.dispose());
  return resource;
}

export const openEmbedder = (source: string, options?: EmbedderOptions) => forThisTest(loadEmbedder(source, options));
export const openReranker = (source: string, options?: LoadOptions) => forThisTest(loadReranker(source, options));

export const CUT = { overflow: "truncate" } as const;

/** Gives a function that returns the inputs that have reached the addon since it was last called. */
export function watchInputs() {
  const spy = withAddon((addon) => vi.spyOn(addon, "encodeTexts"));
  onTestFinished(() => spy.mockRestore());
  return () =>
    spy.mock.calls.splice(0).flatMap(([, , , { tokens, lengths, firstLengths, skipped }]) => {
      let end = 0;
      return Array.from(lengths, (length, index) => {
        end += length;
        return { tokens: [...tokens.subarray(end - length, end)], firstLength: firstLengths[index], skipped };
      });
    });
}

type Vector = ArrayLike<number> | undefined;

const dot = (a: Vector = [], b: Vector = []) => Array.from(a).reduce((sum, x, i) => sum + x * (b[i] as number), 0);
export const norm = (vector: Vector) => Math.sqrt(dot(vector, vector));
export const cosine = (a: Vector, b: Vector) => (a?.length === b?.length ? dot(a, b) / (norm(a) * norm(b)) : NaN);
export const logit = (score = NaN) => Math.log(score / (1 - score));

export const AS_STORED = 0.9999;
export const AT_8_BITS = 0.995;
