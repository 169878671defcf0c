import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import { loadModel, type Message } from "../../index.js";
import { defineCommand, pick, requireModel, UsageError } from "../command.js";
import { modelFlags, replyFlags, samplingFlags, toggle } from "../flags.js";
import { withProgress } from "../progress-bar.js";
import { printReply } from "../reply.js";

export const run = defineCommand({
  usage: "<model> [prompt]",
  summary: "Answer one prompt",
  details: "Text piped to stdin is the prompt, or follows it after a blank line.",
  flags: {
    ...replyFlags,
    raw: toggle("Continue the text as it is, without the chat template"),
    ...samplingFlags,
    ...modelFlags,
  },
  async run([name, ...words], values, signal) {
    const source = requireModel(name);
    const { system, raw, stats } = values;
    if (raw && system !== undefined) throw new UsageError("--system needs the chat template, which --raw turns off.");
    const piped = process.stdin.isTTY ? "" : await text(addAbortSignal(signal, process.stdin));
    const content = [words.join(" "), piped].filter(Boolean).join("\n\n");
    if (!content) throw new UsageError("Give a prompt, as an argument or on stdin.");

    const messages: Message[] = [{ role: "user", content }];
    if (system !== undefined) messages.unshift({ role: "system", content: system });
    const model = await withProgress((onProgress) =>
      loadModel(source, { ...pick(values, modelFlags), onProgress, signal }),
    );
    try {
      await printReply(model.stream(raw ? content : messages, { ...pick(values, samplingFlags), raw, signal }), stats);
    } finally {
      await model.dispose();
    }
  },
});
