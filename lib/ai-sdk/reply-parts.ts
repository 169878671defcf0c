import type { ReplyEvent } from "../index.js";
import type { Translator } from "./readable.js";
import { FAILED, outcomeOf, toToolCall } from "./results.js";
import type { LanguageModelV4StreamPart as Part } from "./spec.js";

/** Puts each run of text, of reasoning or of one call's input between a start and an end. */
export class ReplyParts implements Translator<ReplyEvent, Part> {
  #open: { kind: "text" | "reasoning" | "tool-input"; id: string } | undefined;
  #blocks = 0;

  constructor(private readonly opening: Part[]) {}

  start(): Part[] {
    return this.opening;
  }

  take(event: ReplyEvent): Part[] {
    switch (event.type) {
      case "text":
      case "reasoning": {
        const { type: kind, text: delta } = event;
        if (!delta) return [];
        if (this.#open?.kind === kind) return [{ type: `${kind}-delta`, id: this.#open.id, delta }];
        const closing = this.#close();
        const id = String(this.#blocks++);
        this.#open = { kind, id };
        return [...closing, { type: `${kind}-start`, id }, { type: `${kind}-delta`, id, delta }];
      }
      case "tool-input": {
        const { id, name: toolName, text: delta } = event;
        if (this.#open?.id === id) return [{ type: "tool-input-delta", id, delta }];
        const closing = this.#close();
        this.#open = { kind: "tool-input", id };
        return [...closing, { type: "tool-input-start", id, toolName }, { type: "tool-input-delta", id, delta }];
      }
      case "tool-call":
        return [...this.#close(), toToolCall(event.call)];
      case "finish":
        return [...this.#close(), { type: "finish", ...outcomeOf(event.reply) }];
      default:
        return [];
    }
  }

  fail(error: unknown): Part[] {
    return [...this.#close(), { type: "error", error }, { type: "finish", ...FAILED }];
  }

  #close(): Part[] {
    const open = this.#open;
    this.#open = undefined;
    return open ? [{ type: `${open.kind}-end`, id: open.id }] : [];
  }
}
