import type { MediaItem } from "../addon/media.js";
import { InferenceError } from "../errors.js";
import type { Message, Prompt, TextMessage, TextPrompt } from "../text/index.js";
import { naming } from "./files.js";
import { MAX_DECODED_BYTES } from "./limits.js";
import type { MediaPart } from "./parts.js";
import { type Prepared, sizeOf } from "./prepare.js";
import type { MediaReader } from "./reader.js";
import type { Runs } from "./rules.js";

export interface ReadPrompt {
  /** For the tokenizer. */
  text: TextPrompt;
  /** Finds each item's run among the ids that `text` gave. Undefined if there are no media. */
  place(ids: Uint32Array): MediaItem[] | undefined;
}

const partsOf = ({ content }: Message) => (typeof content === "string" ? [] : content);
const fileOf = (part: MediaPart) => (part as unknown as Record<string, unknown>)[part.type];

/** A checked prompt, whose media are decoded when they are first needed. */
export class MediaPrompt {
  readonly #names = new Map<MediaPart, string>();
  readonly #prepared = new Map<MediaPart, Prepared>();

  constructor(
    private readonly reader: MediaReader,
    private readonly prompt: Prompt,
    private readonly contextLength: number,
    private readonly signal: AbortSignal,
  ) {
    for (const [i, message] of Array.isArray(prompt) ? prompt.entries() : []) {
      for (const [j, part] of partsOf(message).entries()) {
        if (part.type !== "text") this.#names.set(part, `prompt[${i}].content[${j}]`);
      }
    }
  }

  /** The whole prompt, or only the messages that are `kept` of it. */
  async read(kept?: readonly Message[]): Promise<ReadPrompt> {
    const prompt = kept ?? this.prompt;
    if (this.#names.size === 0) return { text: prompt as TextPrompt, place: (ids) => this.#refuseStrays(ids) };
    for (const [part, name] of this.#names) await naming(name, fileOf(part), async () => this.reader.rules(part.type));
    const messages = prompt as readonly Message[];
    const parts = messages.flatMap(partsOf).filter((part) => part.type !== "text");
    await this.#prepare(parts);
    return {
      text: messages.map((message) => this.#withPlaceholders(message)),
      place: (ids) => this.#place(parts, ids),
    };
  }

  /** From the last back, so that the turns which a long history loses are never decoded. */
  async #prepare(parts: MediaPart[]): Promise<void> {
    let [tokens, bytes] = [0, 0];
    const admit = ({ count, length }: Runs) => {
      const total = tokens + count * length;
      if (total < this.contextLength) return;
      const fault = `With it, the prompt's media take ${total} tokens, but contextLength is ${this.contextLength}.`;
      throw new InferenceError("CONTEXT_OVERFLOW", `${fault} Send less, or give the parts a maxTokens or maxFrames.`);
    };
    for (const part of parts.toReversed()) {
      await naming(this.#names.get(part) as string, fileOf(part), async () => {
        const prepared = this.#prepared.get(part) ?? (await this.reader.read(part, admit, this.signal));
        this.#prepared.set(part, prepared);
        admit(prepared);
        tokens += prepared.count * prepared.length;
        bytes += sizeOf(prepared);
        if (bytes <= MAX_DECODED_BYTES) return;
        const fault = `With it, the prompt's media decode to more than ${MAX_DECODED_BYTES / 1e9} GB.`;
        throw new InferenceError("INVALID_ARGUMENT", `${fault} Send less, or give the parts a maxTokens or maxFrames.`);
      });
    }
  }

  #withPlaceholders(message: Message): TextMessage {
    if (typeof message.content === "string") return message as TextMessage;
    const content = message.content.map((part) => {
      if (part.type === "text") return part;
      const { expansion } = this.#prepared.get(part) as Prepared;
      return { type: part.type, markers: this.reader.rules(part.type).markers, expansion };
    });
    return { ...message, content };
  }

  #place(parts: MediaPart[], ids: Uint32Array): MediaItem[] | undefined {
    const placed: MediaItem[] = [];
    let next = 0;
    for (const part of parts) {
      const { token } = this.reader.rules(part.type);
      for (const item of (this.#prepared.get(part) as Prepared).items) {
        const start = ids.indexOf(token, next);
        this.#refuseStrays(ids.subarray(next, Math.max(next, start)));
        next = start + item.length;
        if (start < 0 || next > ids.length || ids.subarray(start, next).some((id) => id !== token)) {
          const fault = `The tokenizer does not give the ${part.type} token that config.json names, ${token}.`;
          throw new InferenceError("INVALID_MODEL", `${fault} Download the model again.`);
        }
        placed.push({ ...item, start });
      }
    }
    this.#refuseStrays(ids.subarray(next));
    return placed.length > 0 ? placed : undefined;
  }

  /** The model would answer about a picture that it was never shown. */
  #refuseStrays(ids: Uint32Array): undefined {
    const { tokens } = this.reader;
    const stray = tokens.size > 0 ? ids.find((id) => tokens.has(id)) : undefined;
    if (stray === undefined) return;
    const fault = `The prompt has the token ${stray}, which is a placeholder for media, and nothing to fill it.`;
    throw new InferenceError("INVALID_ARGUMENT", `${fault} Token ids and raw text carry no media: pass messages.`);
  }
}
