import { type GenerateOptions, InferenceError, type Model, type Tool } from "../index.js";
import { ownOptions, unsupported } from "./common.js";
import type { LanguageModelV4CallOptions as Call, SharedV4Warning } from "./spec.js";

const OWN = [
  "minP",
  "repetitionPenalty",
  "logitBias",
  "logprobs",
  "ignoreEos",
  "banned",
  "xtc",
  "curve",
  "beams",
  "regex",
  "grammar",
  "choices",
  "fill",
  "parallelToolCalls",
  "reasoning",
  "templateArgs",
  "continue",
  "overflow",
  "checkpoint",
] as const;

/** `providerOptions.mlx` for a language model: options of `generate` for which the SDK has no setting. */
export type MlxLanguageOptions = Pick<GenerateOptions, (typeof OWN)[number]>;

const EFFORTS = { minimal: "low", low: "low", medium: "medium", high: "high", xhigh: "high", max: "high" } as const;

type Reasoning = GenerateOptions["reasoning"];

async function accepts(model: Model, reasoning: Reasoning): Promise<boolean> {
  try {
    await model.tokenize("Hi", { reasoning });
    return true;
  } catch (error) {
    if (error instanceof InferenceError && error.code === "UNSUPPORTED") return false;
    throw error;
  }
}

/** The nearest that the model's template has. */
async function reasoningFor(model: Model, { reasoning: level }: Call, own: Reasoning, warnings: SharedV4Warning[]) {
  if (level === undefined || level === "provider-default") return own;
  if (own !== undefined) {
    warnings.push(unsupported("reasoning", "providerOptions.mlx.reasoning takes its place."));
    return own;
  }
  if (level === "none") return false;
  const effort = EFFORTS[level];
  if (await accepts(model, { effort })) {
    const details = `The nearest effort to "${level}" that this model has is "${effort}".`;
    if (effort !== level) warnings.push({ type: "compatibility", feature: "reasoning", details });
    return { effort };
  }
  const thinks = await accepts(model, true);
  const noEffort = `This model reasons, but has no effort "${level}". Limit it by providerOptions.mlx.reasoning.maxTokens.`;
  warnings.push(unsupported("reasoning", thinks ? noEffort : "This model does not reason."));
  return thinks || undefined;
}

function toolsOf({ tools = [] }: Call, warnings: SharedV4Warning[]): Record<string, Tool> {
  const entries = tools.flatMap((tool): [string, Tool][] => {
    if (tool.type !== "function") {
      warnings.push(unsupported(`provider tool ${tool.id}`, "Only function tools are offered to the model."));
      return [];
    }
    if (tool.inputExamples?.length) {
      const details = "Put them in its description, as the SDK's addToolInputExamplesMiddleware does.";
      warnings.push(unsupported(`inputExamples of ${tool.name}`, details));
    }
    return [[tool.name, { description: tool.description, parameters: tool.inputSchema }]];
  });
  return Object.fromEntries(entries);
}

function schemaOf({ responseFormat: format }: Call, warnings: SharedV4Warning[]): GenerateOptions["schema"] {
  if (format?.type !== "json") return undefined;
  for (const key of ["name", "description"] as const) {
    const details = "The model is held to the schema, but not shown it. Say in the prompt what you want.";
    if (format[key]) warnings.push(unsupported(`responseFormat.${key}`, details));
  }
  return format.schema ?? {};
}

export async function toOptions(model: Model, call: Call, warnings: SharedV4Warning[]): Promise<GenerateOptions> {
  const own = ownOptions<MlxLanguageOptions>(call, OWN);
  const { temperature, topK, topP, seed, presencePenalty, frequencyPenalty, toolChoice } = call;
  return {
    ...own,
    temperature,
    topK,
    topP,
    seed,
    presencePenalty,
    frequencyPenalty,
    maxTokens: call.maxOutputTokens,
    stop: call.stopSequences,
    schema: schemaOf(call, warnings),
    tools: toolsOf(call, warnings),
    toolChoice: toolChoice?.type === "tool" ? { name: toolChoice.toolName } : toolChoice?.type,
    reasoning: await reasoningFor(model, call, own.reasoning, warnings),
    signal: call.abortSignal,
  };
}
