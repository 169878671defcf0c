import { afterAll } from "vitest";
import { createMlx } from "../../lib/ai-sdk/index.js";

globalThis.AI_SDK_LOG_WARNINGS = false;

/** A provider for the whole file. */
export const mlx = createMlx();
afterAll(() => mlx.dispose());

export const HI = [{ role: "user" as const, content: [{ type: "text" as const, text: "Hi" }] }];

export async function all<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const parts: T[] = [];
  for await (const part of stream) parts.push(part);
  return parts;
}

export const features = (warnings) => warnings.map(({ type, feature }) => `${type}: ${feature}`);
