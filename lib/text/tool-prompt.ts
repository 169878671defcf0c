import type { CallFormat, Turn } from "../dialects/call-format.js";
import { generic } from "../dialects/formats/generic.js";
import type { OfferedTool } from "./prompt.js";
import { type Probe, showsSystem, toolTraits } from "./template-traits.js";
import { callsAsContent, linkResults, oneCallEach, resultsAsUser, withInstructions } from "./tool-turns.js";

/** Puts tools, calls and results in the form that a model's template needs. */
export class ToolPrompt {
  readonly format: CallFormat;
  /** Whether the template itself describes tools. */
  readonly native: boolean;
  readonly #traits: ReturnType<typeof toolTraits>;
  #host: "system" | "user" | undefined;

  /** `source` and `probe` are of the template for tools, which may not be the default one. */
  constructor(
    private readonly source: string,
    probe: Probe,
    private readonly probeDefault: Probe,
  ) {
    this.#traits = toolTraits(source, probe);
    this.format = this.#traits.format;
    this.native = this.#traits.native;
  }

  /** The template's `messages`, and its `tools` if it is to have any. */
  variables(turns: Turn[], tools: readonly OfferedTool[], isToolTemplate: boolean): Record<string, unknown> {
    const usesTools = tools.length > 0 || turns.some((turn) => turn.tool_calls || turn.tool_call_id !== undefined);
    if (!usesTools) return { messages: turns };
    const { format } = this;
    const { readsCalls, needsDescriptions } = this.#traits;
    const described = tools.map(({ name, description = needsDescriptions ? "" : undefined, parameters }) => ({
      name,
      ...(description !== undefined && { description }),
      parameters,
    }));

    let messages = linkResults(turns);
    if (!this.native || !isToolTemplate) {
      messages = resultsAsUser(callsAsContent(messages, generic));
      if (tools.length === 0) return { messages };
      this.#host ??= showsSystem(this.probeDefault) ? "system" : "user";
      return { messages: withInstructions(messages, described, this.#host) };
    }
    if (!format.next) messages = oneCallEach(messages);
    messages = format.adapt?.(messages, this.source) ?? messages;
    return {
      messages: readsCalls ? messages : callsAsContent(messages, format),
      ...(tools.length > 0 && { tools: described.map((tool) => ({ type: "function", function: tool })) }),
    };
  }
}
