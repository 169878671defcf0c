// Every pair of these settings meets in some case. With our CPU kernels, none but the family, the encoding, the adapter
// and the schema may change a bit of a reply.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Model, type ModelOptions, Tensor } from "../../lib/index.js";
import { begin, checkpoint, ENDLESS, newFolder, open } from "../model/support.js";
import { nearCopy } from "../speculation/support.js";
import { seeded } from "../support.js";
import { pairsOf, pairwise } from "./pairwise.js";
import { essence, idsOf, joined, PAGE } from "./support.js";

/** Dense, windowed, recurrent, recurrent with experts, with shared keys, and latent with an indexer. */
const WIDE_HEADS = ["qwen3-bf16", "qwen3-sliding", "qwen3_5", "qwen3_5_moe"];
const NARROW_HEADS = ["gemma4", "glm_moe_dsa"];

const SETTINGS = {
  family: [...WIDE_HEADS, ...NARROW_HEADS],
  encoding: ["f32", "f16", "int8", "int4", "turbo"],
  layout: ["paged", "contiguous"],
  prefix: ["cold", "memory", "disk"],
  draft: ["none", "lookup", "model"],
  schema: [false, true],
  adapter: [false, true],
  batch: [false, true],
} as const;

/** Codes need heads of a multiple of 32. encodings.test.ts has the refusal. */
const allowed = ({ family, encoding }) => !NARROW_HEADS.includes(family) || !encoding || encoding[0] === "f";
const CASES = pairwise(SETTINGS, allowed);

/** Its keys are filled in, and its letters are left to the drafters. */
const SCHEMA = {
  type: "object",
  properties: { marks: { type: "string", pattern: "^[a-c]{30}$" } },
  required: ["marks"],
};
/** Keeps a reply to a few tokens, so that lookups find something. */
const FEW = { logitBias: { 40: 30, 41: 30, 42: 30 }, maxTokens: 40, ignoreEos: true };
const SHARED = idsOf(1, 2 * PAGE + 9);
const PROMPT = joined(SHARED, idsOf(2, 20));

/** A random LoRA on each output of attention. */
async function adapterFor(folder: string): Promise<string> {
  const { below } = seeded(3);
  const random = (rows: number, columns: number) =>
    Tensor.from(
      Array.from({ length: rows * columns }, () => below(201) / 500 - 0.2),
      [rows, columns],
    );
  const tensors: Record<string, Tensor> = {};
  for (const [name, { shape }] of Object.entries(await Tensor.load(join(folder, "model.safetensors")))) {
    if (!name.endsWith("o_proj.weight")) continue;
    tensors[`base_model.model.${name.replace("weight", "lora_A.weight")}`] = random(4, shape[1]);
    tensors[`base_model.model.${name.replace("weight", "lora_B.weight")}`] = random(shape[0], 4);
  }
  const adapter = newFolder();
  await Tensor.save(join(adapter, "adapter_model.safetensors"), tensors);
  const config = { peft_type: "LORA", r: 4, lora_alpha: 4, target_modules: ["o_proj"] };
  writeFileSync(join(adapter, "adapter_config.json"), JSON.stringify(config));
  return adapter;
}

test("the cases hold every pair that is allowed", () => {
  for (const pair of pairsOf(SETTINGS).filter(allowed)) expect(CASES).toContainEqual(expect.objectContaining(pair));
});

test.each(CASES)(
  "$family, $encoding, $layout, prefix $prefix, draft $draft, schema $schema, adapter $adapter, batch $batch",
  async ({ family, encoding, layout, prefix, draft, schema, adapter, batch }) => {
    const folder = checkpoint(family);
    const lora = adapter ? await adapterFor(folder) : undefined;
    const optionsFor = async (model: Model) => ({
      ...(schema ? { schema: SCHEMA, maxTokens: 100 } : FEW),
      logprobs: 2,
      adapter: lora && (await model.loadAdapter(lora)),
    });
    const plain = await open(folder, { threads: 1, kvCache: { encoding }, prefixCache: false, draft: false });
    const plainOptions = await optionsFor(plain);
    const expected = essence(await plain.generate(PROMPT, { ...plainOptions, ...(schema && { fill: false }) }));
    if (adapter)
      expect(essence(await plain.generate(PROMPT, { ...plainOptions, adapter: undefined }))).not.toEqual(expected);

    const settings: ModelOptions = {
      threads: 1,
      kvCache: { encoding, layout },
      prefixCache: prefix === "disk" ? { dir: newFolder() } : {},
      draft: { none: false, lookup: { kind: "ngram", depth: 4 }, model: { source: nearCopy(family), depth: 3 } }[draft],
    };
    let model = await open(folder, settings);
    let options = await optionsFor(model);
    if (prefix !== "cold") await model.generate(SHARED, { adapter: options.adapter, maxTokens: 1 });
    if (prefix === "disk") {
      await model.dispose();
      model = await open(folder, settings);
      options = await optionsFor(model);
    }

    // One neighbour is already decoding, and another brings its prompt at the same time.
    const running = batch ? await begin(model.stream("Hi", ENDLESS)) : undefined;
    const [reply] = await Promise.all([
      model.generate(PROMPT, options),
      batch && model.generate(idsOf(4, 50), { ...options, adapter: undefined }),
    ]);
    await running?.return?.();

    expect(essence(reply)).toEqual(expected);
    if (schema) expect(reply.object.marks).toMatch(/^[a-c]{30}$/);
    if (draft !== "none") expect(reply.usage.draftedTokens).toBeGreaterThan(0);
    if (prefix === "cold") expect(reply.usage.cachedTokens).toBe(0);
    else expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual(2 * PAGE);
  },
);
