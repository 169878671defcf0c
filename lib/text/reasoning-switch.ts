import type { Dialect } from "../dialects/dialect.js";
import { openingAfter } from "../dialects/opening.js";
import { InferenceError } from "../errors.js";
import type { EncodeOptions } from "./prompt.js";
import type { ReasoningTraits } from "./template-traits.js";

/** The template's variables that do what `reasoning` asks. */
export function reasoningVariables(
  traits: ReasoningTraits | undefined,
  { reasoning = {}, templateArgs = {} }: EncodeOptions,
): Record<string, unknown> {
  const { effort, enabled = effort === undefined ? undefined : true } = reasoning;
  if (enabled && !traits) {
    const message = "This model's chat template has no reasoning. Leave reasoning out, or use a model that thinks.";
    throw new InferenceError("UNSUPPORTED", message);
  }
  if (effort !== undefined && !traits?.efforts.includes(effort)) {
    const message = `This model's chat template has no reasoning effort "${effort}".`;
    throw new InferenceError("UNSUPPORTED", `${message} Leave it out, or set reasoning.maxTokens instead.`);
  }
  const variables = {
    ...(enabled !== undefined && traits?.toggle && { [traits.toggle.name]: traits.toggle[enabled ? "on" : "off"] }),
    ...(effort !== undefined && { reasoning_effort: effort }),
  };
  for (const [name, value] of Object.entries(variables)) {
    if ((templateArgs[name] ?? value) === value) continue;
    throw new InferenceError("INVALID_ARGUMENT", `templateArgs.${name} contradicts reasoning. Leave one of them out.`);
  }
  return variables;
}

/** Ends the prompt with an empty block of reasoning, unless the template's own switch has seen to it. */
export function withoutReasoning(
  prompt: string,
  dialect: Omit<Dialect, "controls">,
  { markers, toggle }: ReasoningTraits,
): string {
  const { lead, open, blank, close, gap } = markers;
  const opening = openingAfter(dialect, prompt);
  if (opening === "reasoning") return prompt.trimEnd() + blank + close + gap;
  return opening === "undecided" && !toggle ? prompt + lead + open + blank + close + gap : prompt;
}

/**
 * Opens the reasoning in the prompt if the template's switch did nothing, as Granite 3.3's does beside tools or a system
 * message. `render` gives the same prompt with other variables.
 */
export function withReasoning(
  prompt: string,
  dialect: Omit<Dialect, "controls">,
  { markers, toggle }: ReasoningTraits,
  render: (variables: Record<string, unknown>) => string,
): string {
  if (!toggle || openingAfter(dialect, prompt) !== "undecided") return prompt;
  return render({ [toggle.name]: toggle.off }) === prompt ? prompt + markers.lead + markers.open : prompt;
}
