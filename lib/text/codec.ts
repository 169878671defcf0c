import type { Prompt, PromptOptions } from "./prompt.js";
export interface Codec {
  readonly stopTokens: readonly number[];
  encode(prompt: Prompt, options: PromptOptions & { signal?: AbortSignal; limit?: number }): Promise<Uint32Array>;
  decode(tokens: ArrayLike<number>): string;
  bytesOf(token: number): Uint8Array;
  decoder(start: "text" | "continuation"): { push(token: number): string; end(): string };
}
export declare function loadCodec(folder: string): Promise<Codec>;
