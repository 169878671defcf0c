// How media pass through a chat template. Each is first a mark in its message's text, so that tool calls and results are
// rewritten as ever. The template gets parts in place of the marks, and the marker that it writes for each is expanded.

import type { Turn } from "../dialects/call-format.js";
import { InferenceError } from "../errors.js";
import { anyOf, wellFormed } from "./controls.js";
import type { Message } from "./prompt.js";

/** All that the tokenizer's thread knows of an image, a video or a sound. */
export interface Placeholder {
  type: "image" | "audio" | "video";
  /** The ways in which a template may write such a part. */
  markers: readonly string[];
  /** What takes the marker's place. */
  expansion: string;
}

export interface TextMessage extends Omit<Message, "content"> {
  content: string | ({ type: "text"; text: string } | Placeholder)[];
}

export type TextPrompt = string | readonly TextMessage[] | Uint32Array;

/** A type and a place in the prompt's order, between lone surrogates that neither users' text nor `Controls` has. */
const MARK = /\udfff(image|audio|video)(\d+)\udfff/u;

/** Joins each message's parts into text that is well formed, but for the marks. */
export function flatten(messages: readonly TextMessage[]): (TextMessage & { content: string })[] {
  let count = 0;
  return messages.map(({ content, ...rest }) => {
    let [done, text] = ["", ""];
    for (const part of typeof content === "string" ? [{ type: "text", text: content } as const] : content) {
      if (part.type === "text") text += part.text;
      else [done, text] = [`${done}${wellFormed(text)}\udfff${part.type}${count++}\udfff`, ""];
    }
    return { ...rest, content: done + wellFormed(text) };
  });
}

function misplaced(fault: string): InferenceError {
  const advice = "Put images, audio and video in user messages, or give the model a template that shows them.";
  return new InferenceError("INVALID_ARGUMENT", `The model's chat template ${fault}. ${advice}`);
}

/** Content becomes a list of parts if it has marks, or if its role is one of `roles`. */
export function withParts(turns: readonly Turn[], roles: ReadonlySet<string>): unknown[] {
  let last = -1;
  return turns.map((turn) => {
    const pieces = turn.content.split(MARK);
    if (pieces.length === 1 && !roles.has(turn.role)) return turn;
    const content: { type: string; text?: string }[] = [];
    for (let at = 0; at < pieces.length; at += 3) {
      const [text, type, index] = pieces.slice(at, at + 3);
      if (text || pieces.length === 1) content.push({ type: "text", text });
      if (type === undefined) break;
      if (Number(index) < last) throw misplaced("would change the order of the prompt's media");
      last = Number(index);
      content.push({ type });
    }
    return { ...turn, content };
  });
}

/** Takes a template's output, in which the spellings that came from users are hidden. */
export function expand(text: string, messages: readonly TextMessage[]): string {
  const parts = messages.flatMap(({ content }) => (typeof content === "string" ? [] : content));
  const placeholders = parts.filter((part) => part.type !== "text");
  if (placeholders.length === 0) return text;
  const markers = anyOf(new Set(placeholders.flatMap(({ markers }) => markers)));
  const found = text.match(markers) ?? [];
  if (found.length !== placeholders.length) {
    throw misplaced(`makes room for ${found.length} media parts, but the prompt has ${placeholders.length}`);
  }
  let next = 0;
  return text.replace(markers, (marker) => {
    const placeholder = placeholders[next++] as Placeholder;
    if (!placeholder.markers.includes(marker)) throw misplaced("would change the order of the prompt's media");
    return placeholder.expansion;
  });
}
