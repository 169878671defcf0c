// MLX_INFERENCE_FUZZ_CASES sets how many files of each kind are tried, and MLX_INFERENCE_FUZZ_SEED the first seed.

import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { MODELS } from "../gguf/support.js";
import { script, startNode } from "../model/child.js";
import { CHECKPOINTS, checkpoint, newFolder } from "../model/support.js";
import { copyOf, DRAFTERS } from "../speculation/support.js";
import { Mutator } from "./mutations.js";

const CASES = Number(process.env.MLX_INFERENCE_FUZZ_CASES ?? 80);
const FIRST_SEED = Number(process.env.MLX_INFERENCE_FUZZ_SEED ?? 0);
const OTHERS = ["diffusion", ...DRAFTERS.filter((name) => !name.endsWith("mtp")).map((name) => `drafters/${name}`)];
const MAX_MS = 20_000;
const MAX_BYTES = 600e6;

// A load starts a thread, so it is mostly spared the files that estimate has refused with the same code.
const SUBJECT = script(`
  const { estimate } = require(process.cwd());
  const faults = [];
  const passes = (work) => work.then(() => true, (error) => {
    if (!(error instanceof InferenceError) || error.code === "INTERNAL") faults.push(String(error));
  });
  async function run(folder, options) {
    const model = await loadModel(folder, options);
    await model.generate("A question that is longer than a window", { maxTokens: 4 }).finally(() => model.dispose());
  }
  for await (const line of require("node:readline").createInterface(process.stdin)) {
    const { folder, draft, insists } = JSON.parse(line);
    const options = { device: "cpu", threads: 1, draft };
    if ((await passes(estimate(folder, options))) || insists) await passes(run(folder, options));
    console.log(JSON.stringify({ faults: faults.splice(0), bytes: 1024 * process.resourceUsage().maxRSS }));
  }`);

/** A drafter's folder names the model that it serves. */
function loadOf(folder: string) {
  const target = join(folder, "target");
  if (!existsSync(target)) return { folder };
  return { folder: checkpoint(readFileSync(target, "utf8")), draft: { source: folder, depth: 2 } };
}

/** A process that tries one folder after another. It gives what went wrong, if anything, and is then of no more use. */
function startSubject() {
  const { process: child, ended } = startNode(["-e", SUBJECT]);
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (folder: string, insists: boolean): Promise<string | undefined> => {
    const timer = setTimeout(() => child.kill("SIGKILL"), MAX_MS);
    child.stdin.write(`${JSON.stringify({ ...loadOf(folder), insists })}\n`);
    const { done, value } = await answers.next();
    clearTimeout(timer);
    if (done) return child.killed ? "it hung" : ended.then(({ code, stderr }) => `it ended with ${code}: ${stderr}`);
    const { faults, bytes } = JSON.parse(value);
    const fault = bytes > MAX_BYTES ? `it took ${Math.round(bytes / 1e6)} MB` : faults[0];
    if (fault) child.kill("SIGKILL");
    return fault;
  };
}

function ggufCopy(name: string): string {
  const folder = newFolder();
  cpSync(join(MODELS, name), folder, { recursive: true });
  return folder;
}

test.each([
  { kind: "config", names: CHECKPOINTS, copy: checkpoint, files: /^config\.json$/ },
  { kind: "config", names: OTHERS, copy: copyOf, files: /^config\.json$/ },
  { kind: "safetensors", names: CHECKPOINTS, copy: checkpoint, files: /^model.*\.safetensors$/ },
  { kind: "gguf", names: readdirSync(MODELS), copy: ggufCopy, files: /\.gguf$/ },
] as const)(
  "a damaged $kind file runs or is refused, from $names.0 on",
  async ({ kind, names, copy, files }) => {
    const findings: string[] = [];
    let attempt = startSubject();
    for (let seed = FIRST_SEED; seed < FIRST_SEED + CASES; seed++) {
      const mutator = new Mutator(seed);
      const name = names[seed % names.length] as string;
      const folder = copy(name);
      const path = join(folder, mutator.pick(readdirSync(folder).filter((file) => files.test(file))));
      const { bytes, changes } = mutator[kind](readFileSync(path));
      writeFileSync(path, bytes);
      const fault = await attempt(folder, seed % 8 === 0);
      rmSync(folder, { recursive: true });
      if (!fault) continue;
      findings.push(`seed ${seed}, ${name} with ${changes.join(", ")}: ${fault}`);
      attempt = startSubject();
    }
    expect(findings).toEqual([]);
  },
  CASES * MAX_MS,
);
