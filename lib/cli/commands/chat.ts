import { createInterface } from "node:readline";
import { InferenceError, loadModel, type ReplyEvent } from "../../index.js";
import { attachmentFlags, attachments } from "../attachments.js";
import { defineCommand, pick, refuseExtra, requireModel } from "../command.js";
import { choice, replyFlags, samplingFlags } from "../flags.js";
import {
  adapterFlags,
  adapterOption,
  modelFlags,
  modelOptions,
  reasoningFlags,
  reasoningOption,
} from "../model-options.js";
import { withProgress } from "../progress-bar.js";
import { printReply } from "../reply.js";
import { printError } from "../terminal.js";

type Send = (line: string, signal: AbortSignal) => AsyncIterable<ReplyEvent>;

export const chat = defineCommand({
  usage: "<model>",
  summary: "Hold a conversation",
  details:
    "Each line of stdin is a message, and files go with the first. Ctrl-C cancels a reply; at the prompt, Ctrl-C or Ctrl-D leaves.",
  flags: {
    ...replyFlags,
    overflow: choice(["error", "drop-oldest"], "What to do when the history outgrows the context"),
    ...attachmentFlags,
    ...reasoningFlags,
    ...samplingFlags,
    ...adapterFlags,
    ...modelFlags,
  },
  async run([name, ...extra], values, signal) {
    const source = requireModel(name);
    refuseExtra(extra);
    const attach = attachments(values);
    const reasoning = reasoningOption(values);
    const model = await withProgress((onProgress) =>
      loadModel(source, { ...modelOptions(values), onProgress, signal }),
    );
    try {
      const conversation = model.chat({
        ...pick(values, samplingFlags),
        system: values.system,
        overflow: values.overflow,
        reasoning,
        adapter: await adapterOption(model, values, signal),
      });
      const send: Send = (line, signal) => {
        const isFirst = conversation.messages.every(({ role }) => role === "system");
        return conversation.stream(attach && isFirst ? attach(line) : line, { signal });
      };
      await (process.stdin.isTTY ? converse : answerLines)(send, values.stats, signal);
    } finally {
      await model.dispose();
    }
  },
});

async function answerLines(send: Send, stats: boolean | undefined, signal: AbortSignal): Promise<void> {
  const lines = createInterface({ input: process.stdin, crlfDelay: Infinity, signal });
  try {
    for await (const line of lines) {
      if (line.trim()) await printReply(send(line, signal), stats);
    }
  } finally {
    lines.close();
  }
}

async function converse(send: Send, stats: boolean | undefined, signal: AbortSignal): Promise<void> {
  // In terminal mode Ctrl-C is a key press, not a signal to the process.
  const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: true, signal });
  let reply: AbortController | undefined;
  let open = true;
  lines.on("SIGINT", () => (reply ? reply.abort() : process.kill(process.pid, "SIGINT")));
  lines.on("close", () => {
    open = false;
  });
  signal.addEventListener("abort", () => reply?.abort());
  try {
    lines.prompt();
    for await (const line of lines) {
      if (signal.aborted) break;
      reply = new AbortController();
      try {
        if (line.trim()) await printReply(send(line, reply.signal), stats);
      } catch (error) {
        // The history is unchanged, so a shorter message may still fit.
        if (error instanceof InferenceError && error.code === "CONTEXT_OVERFLOW") printError(error.message);
        else if (!reply.signal.aborted) throw error;
      }
      reply = undefined;
      if (open) lines.prompt();
    }
    process.stderr.write("\n");
  } finally {
    lines.close();
  }
}
