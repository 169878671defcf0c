// How an embedder's modules turn the states of its tokens into one vector.

import { join } from "node:path";
import type { EncoderSpec } from "../addon/encoders.js";
import { InferenceError } from "../errors.js";
import { statIfAny } from "../hub/disk.js";
import { beyond, broken, type Layout, type Module } from "./layout.js";

export type Pooling = "mean" | "cls" | "last";
export const POOLINGS: Pooling[] = ["mean", "cls", "last"];

export interface Recipe {
  pooling: Pooling;
  /** Whether the pooling leaves out the prompt. */
  skipsPrompt: boolean;
  dense: EncoderSpec["dense"];
  normalize: boolean;
}

const MODES = new Map<unknown, Pooling>([
  ["mean", "mean"],
  ["cls", "cls"],
  ["lasttoken", "last"],
  ["pooling_mode_mean_tokens", "mean"],
  ["pooling_mode_cls_token", "cls"],
  ["pooling_mode_lasttoken", "last"],
]);
const OPTION = 'pass the option pooling as "mean", "cls" or "last"';

function unknownPooling({ folder, head, modules }: Layout): InferenceError {
  if (head === "classifier" || modules?.some(({ kind }) => kind === "LogitScore")) {
    return new InferenceError("UNSUPPORTED", `${folder} is a reranker, and has no pooling. Load it with loadReranker.`);
  }
  const message =
    head === "language"
      ? `${folder} is a language model with no pooling. Load it with loadModel, or if it was trained to embed, ${OPTION}.`
      : `${folder} does not say how it pools its tokens. See its model card, and ${OPTION}.`;
  return new InferenceError("INVALID_ARGUMENT", message);
}

function poolingOf(layout: Layout, module: Module | undefined): Pooling {
  const config = module?.config ?? {};
  const flags = Object.keys(config).filter((key) => key.startsWith("pooling_mode_") && config[key]);
  const modes = [config.pooling_mode ?? flags].flat();
  if (!module || modes.length === 0) throw unknownPooling(layout);
  const pooling = modes.length === 1 ? MODES.get(modes[0]) : undefined;
  if (pooling) return pooling;
  const message = `${join(module.folder, "config.json")} asks for ${modes.join(" and ")}, which is not supported.`;
  throw new InferenceError("UNSUPPORTED", `${message} Use another model, or ${OPTION} to get other vectors.`);
}

async function denseOf({ folder, config }: Module): Promise<EncoderSpec["dense"][number]> {
  const path = join(folder, "config.json");
  if (!config) throw broken(path, "is missing");
  const { in_features: inputs, out_features: outputs, activation_function: activation = "torch.nn.Tanh" } = config;
  const isSize = (size: unknown): size is number => Number.isInteger(size) && +(size as number) > 0;
  if (!isSize(inputs) || !isSize(outputs)) throw broken(path, "lacks in_features or out_features");
  const [, name] = /^torch\..*\b(Tanh|Identity)$/.exec(String(activation)) ?? [];
  if (!name) throw beyond(path, `the activation ${activation}`);
  if (config.use_residual) throw beyond(path, "use_residual");
  if (!(await statIfAny(join(folder, "model.safetensors")).catch(() => true))) {
    const advice = "Save the model again with a recent sentence-transformers.";
    throw new InferenceError("UNSUPPORTED", `${folder} has no model.safetensors. ${advice}`);
  }
  return { folder, inputs, outputs, bias: config.bias !== false, tanh: name === "Tanh" };
}

/** `chosen` overrides the checkpoint's pooling. With no list of modules, vectors are normalised. */
export async function readRecipe(layout: Layout, chosen: Pooling | undefined): Promise<Recipe> {
  const rest = [...(layout.modules ?? [])];
  const take = (kind: string) => (rest[0]?.kind === kind ? rest.shift() : undefined);
  const module = take("Pooling");
  const layers: Module[] = [];
  for (let layer = take("Dense"); layer; layer = take("Dense")) layers.push(layer);
  const normalize = take("Normalize");
  if (rest[0] && rest[0].kind !== "LogitScore") {
    throw beyond(join(layout.folder, "modules.json"), `a module ${rest[0].kind} in ${rest[0].folder}`);
  }
  if (rest[0]) throw unknownPooling(layout);
  const pooling = chosen ?? poolingOf(layout, module);
  if (layout.templated) throw beyond(join(layout.folder, "sentence_bert_config.json"), "a chat template around texts");
  for (const { folder, config } of [...layers, ...(normalize ? [normalize] : [])]) {
    const key = [config?.module_input_name, config?.module_output_name].find((n) => n && n !== "sentence_embedding");
    if (key) throw beyond(join(folder, "config.json"), `a module that works on ${key}`);
  }
  const skipsPrompt = module?.config?.include_prompt === false && [...layout.prompts.values()].some(Boolean);
  if (skipsPrompt && pooling === "cls") throw beyond(layout.folder, "the first token after the prompt as its vector");
  return {
    pooling,
    skipsPrompt: skipsPrompt && pooling === "mean",
    dense: await Promise.all(layers.map(denseOf)),
    normalize: !!normalize || !layout.modules,
  };
}
