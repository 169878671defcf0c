import { abortable } from "../abort.js";
import { checkOptions, string } from "../checks.js";
import { InferenceError } from "../errors.js";
import { portable } from "../media/portable.js";
import { checkMessages, type Message, type Part } from "../text/index.js";
import { type Generation, prepareGeneration } from "./generate.js";
import {
  type CheckedGenerateOptions,
  checkGenerateOptions,
  type GenerateOptions,
  generateRules,
} from "./generate-options.js";
import { appended } from "./history.js";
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
  /** Yours to edit between sends. A send adds its media as data: URLs, which survive JSON; a video file stays a URL. */
  messages: Message[];
  send<T = unknown>(content?: string | readonly Part[], options?: GenerateOptions<T>): Promise<Reply<T>>;
  stream<T = unknown>(content?: string | readonly Part[], options?: GenerateOptions<T>): AsyncIterable<ReplyEvent<T>>;
}

const chatRules = { ...generateRules, system: string, messages: checkMessages };

export class ModelChat implements Chat {
  messages: Message[];
  readonly #model: Loaded;
  readonly #defaults: CheckedGenerateOptions;
  /** The signals of the turn that has started and is not yet in the history. Any of them ends it at once. */
  #writing: (AbortSignal | undefined)[] | undefined;

  constructor(model: Loaded, options: unknown) {
    const { system, messages = [], ...defaults } = checkOptions(options, chatRules, "chat");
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

  async send<T>(content?: unknown, options?: unknown): Promise<Reply<T>> {
    const turn = this.#turn<T>(content, options, "send");
    const reply = await turn.run(() => {});
    turn.record(reply);
    return reply;
  }

  stream<T>(content?: unknown, options?: unknown): AsyncIterable<ReplyEvent<T>> {
    let record: (reply: Reply) => void;
    const prepare = () => {
      const turn = this.#turn<T>(content, options, "stream");
      record = turn.record;
      return turn;
    };
    return streamOf(prepare, (reply) => {
      record(reply);
      return { type: "finish", reply };
    });
  }

  #turn<T>(content: unknown, given: unknown, owner: string): Generation<T> & { record(reply: Reply): void } {
    const options = { ...this.#defaults, ...checkGenerateOptions(given, owner) };
    let asked = content === undefined ? [] : checkMessages([{ role: "user", content }], "The new messages");
    return {
      signal: options.signal,
      run: async (emit, cancel) => {
        if (this.#writing?.every((signal) => !signal?.aborted)) {
          const advice = "Read it to its end or cancel it, or use another chat: they can run at once.";
          throw new InferenceError("INVALID_ARGUMENT", `This chat is still writing a reply. ${advice}`);
        }
        const history = checkMessages(this.messages, "messages");
        const signals = [options.signal, cancel, this.#model.lifetime, options.adapter?.lifetime];
        this.#writing = signals;
        try {
          if (Array.isArray(content)) asked = await abortable(signals, (signal) => portable(asked, signal));
          return await prepareGeneration<T>(this.#model, [...history, ...asked], options).run(emit, cancel);
        } catch (error) {
          if (this.#writing === signals) this.#writing = undefined;
          throw error;
        }
      },
      record: (reply) => {
        this.#writing = undefined;
        const open = options.continue ? this.messages.splice(-1) : [];
        this.messages.push(...asked, ...appended(open, structuredClone(reply.messages), options.continue));
      },
    };
  }
}
