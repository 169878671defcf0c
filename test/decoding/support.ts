import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { GenerateOptions } from "../../lib/index.js";
import { ROOT } from "../support.js";

/** Written by scripts/oracles/decoding.py. */
const read = (name: string) => JSON.parse(readFileSync(join(ROOT, "test/fixtures/decoding", name), "utf8"));
export const expected = read("expected.json");

type Search = { options: GenerateOptions; found: { tokens: number[]; ended: boolean; score?: number }[] };
export const searches: Search[] = [...expected.searches, ...read("groups.json")];

/** As the references compute, so that only the order of sums differs. */
export const EXACT = { device: "cpu", kvCache: { encoding: "f32" } } as const;
