import { zodResponseFormat } from "openai/helpers/zod";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { InferenceError } from "../../lib/index.js";
import { checkpoint, share } from "../model/support.js";
import { all, HI, openServer, refused, send, shareServer } from "./support.js";

const model = await share(checkpoint("llama-f32", { "config.json": { max_position_embeddings: 1024 } }));
const { client, server } = await shareServer({ models: { tiny: model } });
const base = { model: "tiny", messages: HI, max_tokens: 12 };
const ask = (fields: object) => client.chat.completions.create({ ...base, ...fields });

test.each([
  [{}, {}],
  [
    { temperature: 1.5, top_p: 0.9, top_k: 40, min_p: 0.001, seed: 7 },
    { temperature: 1.5, topP: 0.9, topK: 40, minP: 0.001, seed: 7 },
  ],
  [
    { presence_penalty: -2, frequency_penalty: -1, repetition_penalty: 0.8 },
    { presencePenalty: -2, frequencyPenalty: -1, repetitionPenalty: 0.8 },
  ],
  [{ logit_bias: { 70: 100 } }, { logitBias: { 70: 100 } }],
  [{ max_tokens: null, max_completion_tokens: 3 }, { maxTokens: 3 }],
])("%j gives the library's reply", async (fields, options) => {
  const { text, usage } = await model.generate(HI, { maxTokens: 12, ...options });
  expect(await ask(fields)).toMatchObject({
    object: "chat.completion",
    model: "tiny",
    choices: [{ index: 0, message: { role: "assistant", content: text }, finish_reason: "length", logprobs: null }],
    usage: {
      prompt_tokens: usage.promptTokens,
      completion_tokens: usage.completionTokens,
      total_tokens: usage.contextTokens,
    },
  });
});

test("a stream of several choices adds up to the whole response", async () => {
  const fields = { ...base, n: 3, temperature: 1, seed: 2 ** 62, logprobs: true, top_logprobs: 2 };
  const whole = await ask(fields);
  const streamed = await client.chat.completions
    .stream({ ...fields, stream_options: { include_usage: true } })
    .finalChatCompletion();
  expect(streamed.choices).toMatchObject(whole.choices);
  expect(new Set(whole.choices.map(({ message }) => message.content)).size).toBe(3);
  const prompt_tokens = (await model.tokenize(HI)).length;
  for (const { usage } of [whole, streamed]) expect(usage).toMatchObject({ prompt_tokens, completion_tokens: 36 });
});

test("usage comes last, only when asked for, and counts cached tokens", async () => {
  const messages = [{ role: "user" as const, content: "Something that was never asked before. ".repeat(8) }];
  const fields = { ...base, messages, stream: true } as const;
  expect((await all(client.chat.completions.create(fields))).some((chunk) => "usage" in chunk)).toBe(false);
  const chunks = await all(client.chat.completions.create({ ...fields, stream_options: { include_usage: true } }));
  const { choices, usage } = chunks.pop();
  expect(choices).toEqual([]);
  expect(usage.prompt_tokens_details.cached_tokens).toBeGreaterThan(usage.prompt_tokens / 2);
  expect(chunks.every((chunk) => chunk.usage === null)).toBe(true);
  const raw = await send(`${server.url}/v1/chat/completions`, { body: JSON.stringify(fields) });
  expect(raw.body).toMatch(/^(data: \{.*\}\n\n)+data: \[DONE\]\n\n$/s);
});

test("logprobs are the library's", async () => {
  const { logprobs } = await model.generate(HI, { maxTokens: 12, logprobs: 2 });
  const shape = ({ text, bytes, logprob }) => ({ token: text, bytes, logprob });
  expect((await ask({ logprobs: true, top_logprobs: 2 })).choices[0].logprobs.content).toEqual(
    logprobs.map((one) => ({ ...shape(one), top_logprobs: one.top.map(shape) })),
  );
  expect((await ask({ logprobs: true })).choices[0].logprobs.content[0].top_logprobs).toEqual([]);
});

test("stop ends the reply", async () => {
  const [token] = await model.tokenize("x", { raw: true });
  for (const stop of ["xxx", ["", "xxx"]]) {
    const { choices } = await ask({ logit_bias: { [token]: 100 }, stop });
    expect(choices).toMatchObject([{ message: { content: "" }, finish_reason: "stop" }]);
  }
});

test("a developer message is a system message, parts are text, and a format's description is shown", async () => {
  const spy = vi.spyOn(model, "stream");
  onTestFinished(() => spy.mockRestore());
  const parts = ["H", "i"].map((text) => ({ type: "text", text }));
  await ask({
    messages: [
      { role: "developer", content: "Be brief." },
      { role: "user", content: parts },
    ],
    response_format: { type: "json_schema", json_schema: { name: "n", description: "A verdict.", schema: {} } },
  });
  expect(spy.mock.calls[0][0]).toEqual([{ role: "system", content: "Be brief.\n\nA verdict." }, ...HI]);
});

test("response formats bind a model with random weights", async () => {
  const schema = z.object({ unit: z.enum(["C", "F"]), sure: z.boolean() });
  const fields = { ...base, max_tokens: 200, temperature: 1, seed: 1, n: 3 };
  const parsed = await client.chat.completions.parse({ ...fields, response_format: zodResponseFormat(schema, "one") });
  for (const { message } of parsed.choices) expect(schema.safeParse(message.parsed).success).toBe(true);
  const bias = async (text: string, amount: number) => [(await model.tokenize(text, { raw: true }))[0], amount];
  const logit_bias = Object.fromEntries([await bias("}", 100), await bias('"', 50)]);
  const { choices } = await ask({ ...fields, logit_bias, response_format: { type: "json_object" } });
  for (const { message } of choices) expect(JSON.parse(message.content)).toEqual({});
});

test("null, defaults and fields without meaning change nothing", async () => {
  const { choices } = await ask({});
  const fields = {
    ...{ user: "u", metadata: { a: "b" }, store: false, service_tier: "auto", prompt_cache_key: "k", model: null },
    ...{ audio: null, stop: null, seed: null, tools: [], tool_choice: "auto", parallel_tool_calls: true, n: 1 },
    ...{ modalities: ["text"], verbosity: "medium", reasoning_effort: "medium", response_format: { type: "text" } },
    ...{ logprobs: false, top_logprobs: 0, logit_bias: {}, top_p: 1, top_k: -1, stream: false },
  };
  expect((await ask(fields)).choices).toEqual(choices);
  expect((await ask({ reasoning_effort: "none" })).choices).toEqual(choices);
});

const file = { type: "file", file: { file_id: "1" } };
const badCall = { id: "1", type: "function", function: { name: "f", arguments: "{" } };

test.each([
  [{ messages: null }, "messages"],
  [{ messages: [] }, "messages"],
  [{ messages: [{ role: "function", content: "" }] }, "messages", "messages[0].role"],
  [{ messages: [{ role: "user" }] }, "messages[0].content"],
  [{ messages: [{ ...HI[0], name: "Ann" }] }, "messages[0].name"],
  [{ messages: [{ role: "user", content: [file] }] }, "messages[0].content[0].type", '"file"'],
  [{ messages: [{ role: "assistant", tool_calls: [badCall] }] }, "messages[0].tool_calls[0].function.arguments"],
  [{ messages: [{ role: "user", content: "long ".repeat(2000) }] }, "messages", "1024 tokens"],
  [{ temperature: "1" }, "temperature"],
  [{ n: 129 }, "n"],
  [{ max_tokens: 0 }, "max_tokens"],
  [{ logit_bias: { 9999: 1 } }, "logit_bias"],
  [{ top_logprobs: 2 }, "top_logprobs"],
  [{ tool_choice: "required" }, "tool_choice"],
  [{ tools: [{ type: "custom", custom: { name: "f" } }] }, "tools[0].type"],
  [{ response_format: { type: "json_schema" } }, "response_format.json_schema"],
  [{ response_format: { type: "json_schema", json_schema: { schema: { $ref: "#/no" } } } }, "response_format", "#/no"],
  [{ reasoning_effort: "high" }, "reasoning_effort"],
  [{ store: true }, "store"],
  [{ web_search_options: {} }, "web_search_options"],
  [{ checkpoint: "progress" }, "checkpoint"],
])("refusal %# is a 400 that names its field, streaming or not", async (fields, param, message = param) => {
  for (const stream of [false, true])
    await expect(ask({ ...fields, stream })).rejects.toMatchObject(refused(400, param, message));
});

test("a failure in mid-stream is an error event, and only the operator learns its cause", async () => {
  const cause = new InferenceError("IO_FAILED", "Cannot read /private/file.");
  const spy = vi.spyOn(model, "stream").mockImplementation(async function* () {
    yield { type: "text", text: "So far" };
    throw cause;
  });
  onTestFinished(() => spy.mockRestore());
  const onError = vi.fn(() => Promise.reject(new Error("A faulty logger.")));
  const own = await openServer({ models: { tiny: model }, onError });
  const error = { type: "server_error", message: expect.not.stringContaining("private") };
  const stream = await own.client.chat.completions.create({ ...base, stream: true });
  await expect(all(Promise.resolve(stream))).rejects.toMatchObject({ error });
  await expect(own.client.chat.completions.create(base)).rejects.toMatchObject({ status: 500, error });
  expect(onError.mock.calls).toEqual([[cause], [cause]]);
});
