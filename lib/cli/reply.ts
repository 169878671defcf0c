import type { Reply, ReplyEvent } from "../index.js";
import { print } from "./terminal.js";

/** Streams the answer to stdout and ends its line, also when it is cut short. */
export async function printReply(events: AsyncIterable<ReplyEvent>, stats: boolean | undefined): Promise<void> {
  let reply: Reply | undefined;
  let lastText = "";
  try {
    for await (const event of events) {
      if (event.type === "finish") reply = event.reply;
      if (event.type !== "text" || !event.text) continue;
      print(process.stdout, event.text);
      lastText = event.text;
    }
  } finally {
    if ((lastText || reply) && !lastText.endsWith("\n")) process.stdout.write("\n");
  }
  if (stats && reply) process.stderr.write(`${formatStats(reply)}\n`);
}

export function formatStats({ usage, timings }: Reply): string {
  const cached = usage.cachedTokens > 0 ? ` (${usage.cachedTokens} cached)` : "";
  return (
    `Prompt: ${usage.promptTokens} tokens${cached}, ${timings.promptTokensPerSecond.toFixed(1)} tok/s. ` +
    `Reply: ${usage.completionTokens} tokens, ${timings.tokensPerSecond.toFixed(1)} tok/s. ` +
    `First token: ${Math.round(timings.firstTokenMs)} ms.`
  );
}
