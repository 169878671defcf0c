import { checkOptions, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import { checkMessages, type Message, type Part } from "../text/index.js";
import { type Generation, prepareGeneration } from "./generate.js";
import {
  type CheckedGenerateOptions,
  checkGenerateOptions,
  type GenerateOptions,
  generateRules,
  reservedGenerateOptions,
} from "./generate-options.js";
import type { Loaded } from "./loaded.js";
import type { Reply, ReplyEvent } from "./reply.js";
import { streamOf } from "./stream.js";

/** The other options are the defaults of each send. */
export interface ChatOptions extends Omit<GenerateOptions, "checkpoint"> {
  /** Becomes the first message. */
  system?: string | undefined;
  /** The history to start from. */
  messages?: readonly Message[] | undefined;
}

/**
 * One send at a time; a stream is one from its first read to its last. The history changes only when a reply finishes.
 * With no content, it answers the history as it stands.
 */
export interface Chat {
  /** Yours to edit between sends. */
  messages: Message[];
  send(content?: string | readonly Part[], options?: GenerateOptions): Promise<Reply>;
  stream(content?: string | readonly Part[], options?: GenerateOptions): AsyncIterable<ReplyEvent>;
}

const chatRules = { ...generateRules, system: string, messages: checkMessages };

function extended(message: Message, text: string): Message {
  const { content } = message;
  return { ...message, content: typeof content === "string" ? content + text : [...content, { type: "text", text }] };
}

export class ModelChat implements Chat {
  messages: Message[];
  readonly #model: Loaded;
  readonly #defaults: CheckedGenerateOptions;
  /** The signals of the turn that has started and is not yet in the history. Any of them ends it at once. */
  #writing: (AbortSignal | undefined)[] | undefined;

  constructor(model: Loaded, options: unknown) {
    const { system, messages = [], ...defaults } = checkOptions(options, chatRules, "chat", reservedGenerateOptions);
    if (system !== undefined && messages[0]?.role === "system") {
      throw new InferenceError("INVALID_ARGUMENT", "chat has both system and a system message. Leave one out.");
    }
    if (defaults.checkpoint !== undefined) {
      throw new InferenceError(
        "INVALID_ARGUMENT",
        "A checkpoint holds one reply. Pass it to send or stream, not chat.",
      );
    }
    this.messages = system === undefined ? messages : [{ role: "system", content: system }, ...messages];
    this.#model = model;
    this.#defaults = defaults;
  }

  async send(content?: unknown, options?: unknown): Promise<Reply> {
    const turn = this.#turn(content, options, "send");
    const reply = await turn.run(() => {});
    turn.record(reply);
    return reply;
  }

  stream(content?: unknown, options?: unknown): AsyncIterable<ReplyEvent> {
    let record: (reply: Reply) => void;
    const prepare = () => {
      const turn = this.#turn(content, options, "stream");
      record = turn.record;
      return turn;
    };
    return streamOf(prepare, (reply) => {
      record(reply);
      return { type: "finish", reply };
    });
  }

  #turn(content: unknown, given: unknown, owner: string): Generation & { record(reply: Reply): void } {
    const options = { ...this.#defaults, ...checkGenerateOptions(given, owner) };
    const asked = content === undefined ? [] : checkMessages([{ role: "user", content }], "The new messages");
    return {
      signal: options.signal,
      run: async (emit, cancel) => {
        if (this.#writing?.every((signal) => !signal?.aborted)) {
          const advice = "Read it to its end or cancel it, or use another chat: they can run at once.";
          throw new InferenceError("INVALID_ARGUMENT", `This chat is still writing a reply. ${advice}`);
        }
        const messages = [...checkMessages(this.messages, "messages"), ...asked];
        const generation = prepareGeneration(this.#model, messages, options);
        const signals = [options.signal, cancel, this.#model.lifetime];
        this.#writing = signals;
        try {
          return await generation.run(emit, cancel);
        } catch (error) {
          if (this.#writing === signals) this.#writing = undefined;
          throw error;
        }
      },
      record: (reply) => {
        this.#writing = undefined;
        const open = options.continue ? this.messages.pop() : undefined;
        this.messages.push(...asked, ...(open ? [extended(open, reply.text)] : structuredClone(reply.messages)));
      },
    };
  }
}
