import { isRecord } from "../checks.js";
import type { Turn } from "../dialects/call-format.js";
import type { Dialect } from "../dialects/dialect.js";
import { InferenceError, messageOf } from "../errors.js";
import { type Controls, wellFormed } from "./controls.js";
import { compile, type Render, TemplateRefusal } from "./jinja.js";
import { flatten, type TextMessage, withParts } from "./placeholders.js";
import type { EncodeOptions } from "./prompt.js";
import { strip } from "./python.js";
import { reasoningVariables, withoutReasoning, withReasoning } from "./reasoning-switch.js";
import {
  type Probe,
  type ReasoningTraits,
  reasoningTraits,
  rolesWantingParts,
  spacesReplies,
} from "./template-traits.js";
import { ToolPrompt } from "./tool-prompt.js";

/** transformers' own marker. Its last space shows whether the template trims. */
const CONTINUE_TAG = "CONTINUE_FINAL_MESSAGE_TAG ";

function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapStrings(item, change)]));
}

type Guard = <T>(value: T) => T;

/** A message whose content is one string, in which marks stand for its media. */
type FlatMessage = TextMessage & { content: string };

/** `content` is well formed but for its marks, and so needs only `hide`. */
function turnOf(message: FlatMessage, guard: Guard, hide: (text: string) => string): Turn {
  const { role, content, reasoning, toolCalls = [], toolCallId } = message;
  const calls = toolCalls.map((call) => ({
    id: guard(call.id),
    type: "function" as const,
    function: { name: guard(call.name), arguments: guard(call.arguments) },
  }));
  return {
    ...(reasoning !== undefined && { thinking: guard(reasoning) }),
    role,
    content: hide(content),
    ...(reasoning !== undefined && { reasoning_content: guard(reasoning) }),
    ...(calls.length > 0 && { tool_calls: calls }),
    ...(toolCallId !== undefined && { tool_call_id: guard(toolCallId) }),
  };
}

/** transformers' `apply_chat_template`. */
export class ChatTemplate {
  readonly dialect: Omit<Dialect, "controls">;
  readonly spacesReplies: boolean;
  readonly #compiled = new Map<string, Render>();
  readonly #toolTemplate: string;
  readonly #tools: ToolPrompt;
  readonly #reasoning: ReasoningTraits | undefined;

  constructor(
    private readonly sources: Map<string, string>,
    private readonly namedTokens: Record<string, string>,
    private readonly controls: Controls,
  ) {
    this.#toolTemplate = sources.has("tool_use") ? "tool_use" : "default";
    const source = sources.get(this.#toolTemplate) ?? "";
    this.#tools = new ToolPrompt(source, this.#probe(this.#toolTemplate), this.#probe("default"));
    this.#reasoning = reasoningTraits(sources.get("default") ?? "", this.#probe("default"));
    this.spacesReplies = spacesReplies(this.#probe("default"));
    this.dialect = { calls: this.#tools.format, reasoning: this.#reasoning?.markers };
  }

  /** The prompt's text, in which any control token's spelling that came from the caller is hidden. */
  render(messages: readonly TextMessage[], options: EncodeOptions): string {
    const { controls } = this;
    const { templateArgs = {}, tools = [] } = options;
    if (tools.length > 0 && "tools" in templateArgs) {
      throw new InferenceError("INVALID_ARGUMENT", "tools and templateArgs.tools both list tools. Leave one out.");
    }
    const offers = templateArgs.tools != null || (tools.length > 0 && this.#tools.native);
    const name = offers ? this.#toolTemplate : "default";
    const template = this.#compile(name);
    const switches = reasoningVariables(this.#reasoning, options);
    const joined = flatten(messages);
    const run = (list: FlatMessage[], hide: (text: string) => string, overrides = {}) => {
      const guard = <T>(value: T) => mapStrings(value, (text) => hide(wellFormed(text))) as T;
      const turns = list.map((message) => turnOf(message, guard, hide));
      if (options.continue) (turns.at(-1) as Turn).content += CONTINUE_TAG;
      const offered = tools.map(({ name, description, parameters }) => ({
        name: guard(name),
        description: guard(description),
        parameters: guard(parameters),
      }));
      const args = Object.entries(templateArgs).map(([key, value]) => [key, guard(value)]);
      return runTemplate(template, {
        ...this.#globals(),
        add_generation_prompt: !options.continue,
        ...Object.fromEntries(args),
        ...switches,
        ...overrides,
        ...this.#tools.variables(turns, offered, name === this.#toolTemplate),
      });
    };

    // A template that cuts, joins or recases text can make a spelling that no input held. Rendering again with nothing
    // left to make one from shows whether it did. The first rendering is preferred, as the template saw all markup.
    let hasEdges = false;
    const faithful = run(joined, (text) => {
      hasEdges ||= controls.hideEdges(text) !== text;
      return controls.hideSpellings(text);
    });
    const safe = hasEdges ? run(joined, (text) => controls.hideEdges(text)) : faithful;
    const text = safe === faithful || `${controls.idsIn(safe)}` === `${controls.idsIn(faithful)}` ? faithful : safe;

    checkSystemMessages(joined, (list) => run(list, (text) => text));
    if (options.continue) return leaveOpen(text);
    const enabled = options.reasoning?.enabled;
    if (enabled === undefined || !this.#reasoning) return text;
    if (!enabled) return withoutReasoning(text, this.dialect, this.#reasoning);
    // Made to think after a tool's result, Granite 3.3 leaves its answer in the reasoning.
    if (messages.at(-1)?.role === "tool") return text;
    const hide = (input: string) => (text === faithful ? controls.hideSpellings(input) : controls.hideEdges(input));
    return withReasoning(text, this.dialect, this.#reasoning, (variables) => run(joined, hide, variables));
  }

  #globals(): Record<string, unknown> {
    return { ...this.namedTokens, tools: null, documents: null, add_generation_prompt: true };
  }

  #probe(name: string): Probe {
    return (messages, variables) => {
      try {
        return this.#compile(name)({ ...this.#globals(), ...variables, messages });
      } catch {
        return undefined;
      }
    };
  }

  /** Hands the template each content in the form that it reads. */
  #takingParts(render: Render): Render {
    const roles = rolesWantingParts((messages) => render({ ...this.#globals(), messages }));
    return (variables) => render({ ...variables, messages: withParts(variables.messages as Turn[], roles) });
  }

  #compile(name: string): Render {
    const source = this.sources.get(name);
    if (source === undefined) {
      const others = [...this.sources.keys()].join(", ");
      const lack = others ? `no default chat template (only ${others})` : "no chat template";
      const advice = "Pass a string with raw: true, add a chat_template.jinja to its folder, or use an instruct model.";
      throw new InferenceError("UNSUPPORTED", `This model has ${lack}. ${advice}`);
    }
    try {
      const render = this.#compiled.get(name) ?? this.#takingParts(compile(source));
      this.#compiled.set(name, render);
      return render;
    } catch (cause) {
      const advice = "Put a corrected chat_template.jinja in its folder, or pass a string with raw: true.";
      throw new InferenceError(
        "INVALID_MODEL",
        `The model's chat template does not parse (${messageOf(cause)}). ${advice}`,
      );
    }
  }
}

function runTemplate(template: Render, variables: Record<string, unknown>): string {
  try {
    return template(variables);
  } catch (cause) {
    if (cause instanceof InferenceError) throw cause;
    const verb = cause instanceof TemplateRefusal ? "refuses" : "fails on";
    const advice = "Change the messages or templateArgs, or write the prompt yourself with raw: true.";
    const message = `The model's chat template ${verb} this prompt: "${wellFormed(messageOf(cause))}". ${advice}`;
    throw new InferenceError("INVALID_ARGUMENT", message);
  }
}

/** Looks for a marker rather than the text, which a template may rightly edit, and which may occur by chance. */
function checkSystemMessages<T extends { role: string; content: string }>(
  messages: T[],
  render: (list: T[]) => string,
) {
  const counts = ({ role, content }: T) => role === "system" && content.trim() !== "";
  if (!messages.some(counts)) return;
  const text = render(messages.map((m, i) => (counts(m) ? { ...m, content: `${m.content}\ufdd0${i}\ufdd1` } : m)));
  const shown = new Set(Array.from(text.matchAll(/\ufdd0(\d+)\ufdd1/g), (match) => Number(match[1])));
  const lost = messages.findIndex((message, index) => counts(message) && !shown.has(index));
  if (lost < 0) return;
  const message = `The model's chat template would leave out the system message at index ${lost}.`;
  throw new InferenceError("INVALID_ARGUMENT", `${message} Put its text in a user message instead.`);
}

function leaveOpen(text: string): string {
  const at = text.lastIndexOf(CONTINUE_TAG.trim());
  if (at < 0) {
    const message = "The model's chat template leaves out the last message, so it cannot be continued.";
    throw new InferenceError("INVALID_ARGUMENT", `${message} Write the prompt yourself with raw: true.`);
  }
  return text.startsWith(CONTINUE_TAG, at) ? text.slice(0, at) : strip(text.slice(0, at), "rstrip");
}
