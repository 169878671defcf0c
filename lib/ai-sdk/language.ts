import { randomUUID } from "node:crypto";
import type { Model } from "../index.js";
import { toOptions } from "./call-options.js";
import { headerWarnings, identity } from "./common.js";
import { toMessages } from "./messages.js";
import type { Handle } from "./pool.js";
import { toReadable } from "./readable.js";
import { ReplyParts } from "./reply-parts.js";
import { contentOf, outcomeOf } from "./results.js";
import type { LanguageModelV4, LanguageModelV4CallOptions } from "./spec.js";

export function languageModel(handle: Handle<Model>): LanguageModelV4 {
  async function prepare(call: LanguageModelV4CallOptions) {
    const warnings = headerWarnings(call);
    const model = await handle.get(call.abortSignal);
    const messages = toMessages(call.prompt, { inputs: model.info.inputs, warnings });
    const options = await toOptions(model, call, warnings);
    const response = { id: randomUUID(), timestamp: new Date(), modelId: handle.id };
    return { model, messages, options, warnings, response };
  }

  return {
    ...identity(handle.id),
    supportedUrls: {},
    async doGenerate(call) {
      const { model, messages, options, warnings, response } = await prepare(call);
      const reply = await model.generate(messages, options);
      return { content: contentOf(reply), ...outcomeOf(reply), warnings, response };
    },
    async doStream(call) {
      const { model, messages, options, warnings, response } = await prepare(call);
      const parts = new ReplyParts([
        { type: "stream-start", warnings },
        { type: "response-metadata", ...response },
      ]);
      return { stream: toReadable(model.stream(messages, options), parts, call) };
    },
  };
}
