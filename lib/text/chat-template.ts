import { isRecord } from "../checks.js";
import { InferenceError, messageOf } from "../errors.js";
import { type Controls, wellFormed } from "./controls.js";
import { compile, type Render, TemplateRefusal } from "./jinja.js";
import type { Message, PromptOptions } from "./prompt.js";
import { strip } from "./python.js";

/** transformers' own marker. Its last space shows whether the template trims. */
const CONTINUE_TAG = "CONTINUE_FINAL_MESSAGE_TAG ";

function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapStrings(item, change)]));
}

/** transformers' `apply_chat_template`. */
export class ChatTemplate {
  readonly #compiled = new Map<string, Render>();

  constructor(
    private readonly sources: Map<string, string>,
    private readonly namedTokens: Record<string, string>,
    private readonly controls: Controls,
  ) {}

  /** The prompt's text, in which any control token's spelling that came from the caller is hidden. */
  render(messages: readonly Message[], options: PromptOptions): string {
    const { controls } = this;
    const template = this.#choose(options);
    const joined = messages.map(({ content, ...rest }) => ({
      ...rest,
      content: typeof content === "string" ? content : content.map((part) => part.text).join(""),
    }));
    const run = (list: typeof joined, hide: (text: string) => string) => {
      const guard = (text: string) => hide(wellFormed(text));
      const turns = list.map(({ role, content, reasoning }, index) => ({
        ...(reasoning !== undefined && { thinking: guard(reasoning) }),
        role,
        content: guard(content) + (options.continue && index === list.length - 1 ? CONTINUE_TAG : ""),
        ...(reasoning !== undefined && { reasoning_content: guard(reasoning) }),
      }));
      const args = Object.entries(options.templateArgs ?? {}).map(([name, value]) => [name, mapStrings(value, guard)]);
      return runTemplate(template, {
        ...this.namedTokens,
        tools: null,
        documents: null,
        add_generation_prompt: !options.continue,
        ...Object.fromEntries(args),
        messages: turns,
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
    return options.continue ? leaveOpen(text) : text;
  }

  #choose({ templateArgs }: PromptOptions): Render {
    const name = templateArgs?.tools != null && this.sources.has("tool_use") ? "tool_use" : "default";
    const source = this.sources.get(name);
    if (source === undefined) {
      const others = [...this.sources.keys()].join(", ");
      const lack = others ? `no default chat template (only ${others})` : "no chat template";
      const advice = "Pass a string with raw: true, add a chat_template.jinja to its folder, or use an instruct model.";
      throw new InferenceError("UNSUPPORTED", `This model has ${lack}. ${advice}`);
    }
    try {
      const render = this.#compiled.get(name) ?? compile(source);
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
