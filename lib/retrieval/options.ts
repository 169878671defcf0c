import { abortSignal, invalid, oneOf } from "../checks.js";
import type { Abortable } from "../hub/index.js";

export interface InputOptions extends Abortable {
  /**
   * For a text that is longer than `maxTokens`. By default it is truncated, where sentence-transformers would, with one
   * process warning the first time. "truncate" gives no warning, and "error" is CONTEXT_OVERFLOW.
   */
  overflow?: "truncate" | "error" | undefined;
}

export const inputRules = { overflow: oneOf("truncate", "error"), signal: abortSignal };

/** Unlike `listOf`, it makes no name for a sound item, which would hold up the event loop for a long list. */
export function copyTexts(value: unknown, name: string, maxLength: number): string[] {
  if (!Array.isArray(value) || value.length > maxLength) {
    throw invalid(name, `an array of at most ${maxLength} strings`, value);
  }
  const texts: unknown[] = [...value];
  const index = texts.findIndex((text) => typeof text !== "string");
  if (index >= 0) throw invalid(`${name}[${index}]`, "a string", texts[index]);
  return texts as string[];
}
