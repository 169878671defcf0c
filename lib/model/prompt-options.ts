import { type Check, type Checked, checkOptions, integer, invalid, isRecord, oneOf } from "../checks.js";
import { InferenceError } from "../errors.js";
import { checkPrompt, type EncodeOptions, type Prompt, type PromptOptions, promptRules } from "../text/index.js";
import { offered, type ToolOptions, toolRules } from "../tools/options.js";

/** The options that decide a prompt's tokens. */
export interface TokenizeOptions extends PromptOptions, Pick<ToolOptions, "tools"> {
  /**
   * Switches a thinking model's reasoning on or off. An object switches it on: after `maxTokens` of it, over all tool
   * rounds, the model has to answer; `effort` needs a template that knows it. Default: as the template has it.
   */
  reasoning?: boolean | { maxTokens?: number | undefined; effort?: "low" | "medium" | "high" | undefined } | undefined;
}

const reasoningRules = { maxTokens: integer(0, 2 ** 31 - 1), effort: oneOf("low", "medium", "high") };

const reasoning: Check<{ enabled: boolean } & Checked<typeof reasoningRules>> = (value, name) => {
  if (typeof value === "boolean") return { enabled: value };
  if (!isRecord(value)) throw invalid(name, "true, false or { maxTokens, effort }", value);
  const { maxTokens, effort } = checkOptions(value, reasoningRules, name);
  return { enabled: true, maxTokens, effort };
};

export const tokenizeRules = { ...promptRules, tools: toolRules.tools, reasoning };
type Options = Checked<typeof tokenizeRules>;

export function skipsTemplate(prompt: Prompt, { raw }: Options): boolean {
  return !!raw || ArrayBuffer.isView(prompt);
}

export function checkPromptWith(input: unknown, options: Options): Prompt {
  const prompt = checkPrompt(input, options);
  const idle = options.tools?.length ? "tools" : options.reasoning && "reasoning";
  if (idle && skipsTemplate(prompt, options)) {
    const fault = `Raw text and token ids skip the chat template, which the option ${idle} needs.`;
    throw new InferenceError("INVALID_ARGUMENT", `${fault} Pass messages, or leave it out.`);
  }
  return prompt;
}

export function encodeOptions({ raw, continue: continues, templateArgs, tools, reasoning }: Options): EncodeOptions {
  return { raw, continue: continues, templateArgs, tools: offered(tools), reasoning };
}
