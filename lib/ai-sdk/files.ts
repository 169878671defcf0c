import { anything, checkOptions } from "../checks.js";
import type { Message, Part } from "../index.js";
import { bytesOf } from "./common.js";
import type { LanguageModelV4FilePart as FilePart } from "./spec.js";

/** Those of a file's own `providerOptions.mlx`. The library checks their values, and that its type has them. */
const FILE_OPTIONS = { maxTokens: anything, fps: anything, maxFrames: anything };

/** Undefined unless the file is at hand, and of a type among `inputs`. */
export function partOf(
  { data, mediaType, providerOptions }: FilePart,
  inputs: readonly Part["type"][],
): Part | undefined {
  if (data.type === "text") return { type: "text", text: data.text };
  if (data.type !== "data") return undefined;
  if (/^(text|application\/json)\b/i.test(mediaType)) {
    return { type: "text", text: new TextDecoder().decode(bytesOf(data.data)) };
  }
  const type = inputs.find((one) => one === mediaType.split("/")[0]?.toLowerCase());
  const options = type && checkOptions(providerOptions?.mlx, FILE_OPTIONS, "A file's providerOptions.mlx");
  return type && ({ type, [type]: bytesOf(data.data), ...options } as Part);
}

/** Texts that are neighbours go on lines of their own. */
export function joinParts(parts: readonly Part[]): Message["content"] {
  const joined = parts.map((part, i) =>
    part.type === "text" && parts[i - 1]?.type === "text" ? { ...part, text: `\n${part.text}` } : part,
  );
  return joined.every((part) => part.type === "text") ? joined.map((part) => part.text).join("") : joined;
}
