import type { Reply, ReplyEvent } from "../index.js";
import { print } from "./terminal.js";

/** Streams the reasoning to stderr and the answer to stdout, and ends their lines, also when they are cut short. */
export async function printReply(
  events: AsyncIterable<ReplyEvent>,
  stats: boolean | undefined,
): Promise<Reply | undefined> {
  let reply: Reply | undefined;
  let lastText = "";
  let thinking = false;
  const endReasoning = () => {
    if (thinking) process.stderr.write("\n\n");
    thinking = false;
  };
  try {
    for await (const event of events) {
      if (event.type === "finish") reply = event.reply;
      if (event.type === "reasoning") {
        print(process.stderr, event.text);
        thinking = true;
      }
      if (event.type !== "text" || !event.text) continue;
      endReasoning();
      print(process.stdout, event.text);
      lastText = event.text;
    }
  } finally {
    endReasoning();
    if ((lastText || reply) && !lastText.endsWith("\n")) process.stdout.write("\n");
  }
  if (stats && reply) process.stderr.write(`${formatStats(reply)}\n`);
  return reply;
}

function formatStats({ usage, timings }: Reply): string {
  const cached = usage.cachedTokens > 0 ? ` (${usage.cachedTokens} cached)` : "";
  const reasoning = usage.reasoningTokens > 0 ? ` (${usage.reasoningTokens} of reasoning)` : "";
  return (
    `Prompt: ${usage.promptTokens} tokens${cached}, ${timings.promptTokensPerSecond.toFixed(1)} tok/s. ` +
    `Reply: ${usage.completionTokens} tokens${reasoning}, ${timings.tokensPerSecond.toFixed(1)} tok/s. ` +
    `First token: ${Math.round(timings.firstTokenMs)} ms.`
  );
}
