import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import { loadModel, type Message } from "../../index.js";
import { defineCommand, pick, requireModel, UsageError } from "../command.js";
import { replyFlags, samplingFlags, text as textFlag, toggle } from "../flags.js";
import { modelFlags, modelOptions } from "../model-options.js";
import { withProgress } from "../progress-bar.js";
import { printReply } from "../reply.js";

export const run = defineCommand({
  usage: "<model> [prompt]",
  summary: "Answer one prompt",
  details: "Text piped to stdin is the prompt, or follows it after a blank line.",
  flags: {
    ...replyFlags,
    raw: toggle("Continue the text as it is, without the chat template"),
    checkpoint: textFlag("file", "Save progress here; the same command goes on from it"),
    ...samplingFlags,
    ...modelFlags,
  },
  async run([name, ...words], values, signal) {
    const source = requireModel(name);
    const { system, raw, stats, checkpoint } = values;
    if (raw && system !== undefined) throw new UsageError("--system needs the chat template, which --raw turns off.");
    const piped = process.stdin.isTTY ? "" : await text(addAbortSignal(signal, process.stdin));
    const content = [words.join(" "), piped].filter(Boolean).join("\n\n");
    if (!content) throw new UsageError("Give a prompt, as an argument or on stdin.");

    const messages: Message[] = [{ role: "user", content }];
    if (system !== undefined) messages.unshift({ role: "system", content: system });
    const model = await withProgress((onProgress) =>
      loadModel(source, { ...modelOptions(values), onProgress, signal }),
    );
    try {
      const options = { ...pick(values, samplingFlags), raw, checkpoint, signal };
      await printReply(model.stream(raw ? content : messages, options), stats);
    } finally {
      await model.dispose();
    }
  },
});
