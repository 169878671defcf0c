import { readFile } from "node:fs/promises";
import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import { messageOf } from "../../errors.js";
import { InferenceError, loadModel, type Message, type Schema } from "../../index.js";
import { attachmentFlags, attachments } from "../attachments.js";
import { defineCommand, pick, requireModel, UsageError } from "../command.js";
import { replyFlags, samplingFlags, text as textFlag, toggle } from "../flags.js";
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

async function readSchema(path: string): Promise<Schema> {
  try {
    return JSON.parse(new TextDecoder().decode(await readFile(path)));
  } catch (error) {
    throw new UsageError(`--schema needs a file of JSON in UTF-8, and ${path} is not one: ${messageOf(error)}`);
  }
}

export const run = defineCommand({
  usage: "<model> [prompt]",
  summary: "Answer one prompt",
  details: "Text piped to stdin is the prompt, or follows it after a blank line. Reasoning goes to stderr.",
  flags: {
    ...replyFlags,
    raw: toggle("Continue the text as it is, without the chat template"),
    checkpoint: textFlag("file", "Save progress here; the same command goes on from it"),
    schema: textFlag("file", "Answer in JSON that is valid under this JSON Schema"),
    ...attachmentFlags,
    ...reasoningFlags,
    ...samplingFlags,
    ...adapterFlags,
    ...modelFlags,
  },
  async run([name, ...words], values, signal) {
    const source = requireModel(name);
    const { system, raw, stats, checkpoint } = values;
    if (raw && system !== undefined) throw new UsageError("--system needs the chat template, which --raw turns off.");
    const attach = attachments(values);
    if (raw && attach)
      throw new UsageError("--image, --video and --audio need the chat template, which --raw turns off.");
    const reasoning = reasoningOption(values);
    const schema = values.schema === undefined ? undefined : await readSchema(values.schema);
    const piped = process.stdin.isTTY ? "" : await text(addAbortSignal(signal, process.stdin));
    const content = [words.join(" "), piped].filter(Boolean).join("\n\n");
    if (!content && !attach) throw new UsageError("Give a prompt, as an argument or on stdin.");

    const messages: Message[] = [{ role: "user", content: attach?.(content) ?? content }];
    if (system !== undefined) messages.unshift({ role: "system", content: system });
    const model = await withProgress((onProgress) =>
      loadModel(source, { ...modelOptions(values), onProgress, signal }),
    );
    try {
      const adapter = await adapterOption(model, values, signal);
      const options = { ...pick(values, samplingFlags), raw, checkpoint, schema, reasoning, adapter, signal };
      const reply = await printReply(model.stream(raw ? content : messages, options), stats);
      if (schema && reply?.object === undefined) {
        const advice =
          "Raise --max-tokens or --context-length, leave out --stop, or bound the schema's strings and arrays.";
        throw new InferenceError(
          "INVALID_OUTPUT",
          `The answer was cut short, so it does not fit the schema. ${advice}`,
        );
      }
    } finally {
      await model.dispose();
    }
  },
});
