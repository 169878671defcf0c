import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import type { GenerateOptions } from "../../lib/index.js";
import { checkpoint, collect, EOS, newFolder, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { call, promptOf, puppet } from "./puppet.js";
import { working } from "./support.js";

const OPENED = '{{ "<think>\\n" }}{# </think> #}';
const SWITCHED = '{% if enable_thinking is false %}{{ "<think>\\n\\n</think>\\n\\n" }}{% endif %}';
const THOUGHT = ["Two and", " two.", "\n</th", "ink>", "\n\nIt is", " four."];

describe.each([
  ["ends the prompt inside a think block", THOUGHT, OPENED],
  ["leaves the model to open one", ["<think>", ...THOUGHT], SWITCHED],
])("with a template that %s", async (_, script, opening) => {
  const model = await share(await puppet(script, [], opening));

  test("reasoning and answer arrive apart, without tags", async () => {
    const { events, reply } = await collect(model.stream("Hi"));
    expect(events.filter(({ type }) => type === "text" || type === "reasoning")).toEqual([
      ...["Two and", " two."].map((text) => ({ type: "reasoning", text })),
      ...["It is", " four."].map((text) => ({ type: "text", text })),
    ]);
    expect(reply.messages).toEqual([{ role: "assistant", content: "It is four.", reasoning: "Two and two." }]);
    expect(reply).toMatchObject({ text: "It is four.", reasoning: "Two and two." });
    // The token that holds the newline before the marker counts as reasoning.
    expect(reply.usage).toMatchObject({ completionTokens: script.length, reasoningTokens: 3 });
  });

  test.each<[GenerateOptions, object]>([
    [{ stop: ["two", "four"] }, { reasoning: "Two and two.", text: "It is ", finishReason: "stop" }],
    [
      { stop: ["two", "four"], beams: { width: 2 }, maxTokens: 9 },
      { reasoning: "Two and two.", text: "It is " },
    ],
    [{ maxTokens: script.length - 4 }, { reasoning: "Two and two.", text: "", finishReason: "length" }],
    [
      { choices: ["four"], maxTokens: script.length + 9 },
      { reasoning: "Two and two.", text: "four" },
    ],
  ])("%j", async (options, wanted) => expect(await model.generate("Hi", options)).toMatchObject(wanted));

  test("text events carry the logprobs of the text alone", async () => {
    const { texts, reply } = await collect(model.stream("Hi", { logprobs: 0 }));
    expect(texts.flatMap(({ logprobs }) => logprobs)).toEqual(reply.logprobs?.slice(-2));
  });

  test("it can be switched off", async () => {
    expect(await promptOf(model, "Hi", { reasoning: false })).toMatch(/<think>\s+<\/think>\n\n$/);
    expect(await model.generate("Hi", { reasoning: false })).toMatchObject({
      reasoning: "",
      usage: { reasoningTokens: 0 },
    });
  });

  test("a raw prompt is not parsed", async () => {
    const reply = await model.generate(await model.tokenize("Hi"));
    expect(reply).toMatchObject({ text: script.join(""), reasoning: "" });
  });

  test("a checkpoint goes on from inside the reasoning", async () => {
    const path = join(newFolder(), "progress");
    await model.generate("Hi", { checkpoint: path, maxTokens: 2 });
    const reply = await model.generate("Hi", { checkpoint: path });
    expect(reply).toMatchObject({ text: "It is four.", reasoning: "Two and two.", usage: { reasoningTokens: 3 } });
  });

  test("an effort that the template lacks is refused", () =>
    expect(model.generate("Hi", { reasoning: { effort: "low" } })).rejects.toMatchObject(
      failure("UNSUPPORTED", "effort"),
    ));
});

test("an effort reaches a template that knows it", async () => {
  const model = await open(await puppet(THOUGHT, [], `{{ reasoning_effort | default("medium") }}${OPENED}`));
  expect(await promptOf(model, "Hi", { reasoning: { effort: "high" } })).toMatch(/high<think>\n$/);
  expect((await model.generate("Hi", { reasoning: { effort: "high" } })).text).toBe("It is four.");
});

describe("on random weights, which never stop thinking", async () => {
  const chat_template = `{% for turn in messages %}{{ turn.content }}{% endfor %}{% if add_generation_prompt %}${OPENED}{% endif %}`;
  const model = await share(checkpoint("llama-f32", { "tokenizer_config.json": { chat_template } }));
  const schema = z.strictObject({ n: z.int().min(0).max(99) });

  test.each([0, 1, 20])(
    "a budget of %i ends the reasoning, and the schema binds only the answer",
    async (maxTokens) => {
      const ask = (seed: number) => model.generate("Hi", { schema, reasoning: { maxTokens }, temperature: 1, seed });
      for (const reply of await Promise.all([1, 2, 3, 4].map(ask))) {
        expect(reply.object).toEqual(schema.parse(JSON.parse(reply.text)));
        expect(reply.usage.reasoningTokens).toBe(maxTokens);
        expect(reply.reasoning).not.toMatch(/think>|"n"/);
      }
    },
  );

  test("a budget alone lets the answer follow", async () => {
    const reply = await model.generate("Hi", { reasoning: { maxTokens: 5 }, maxTokens: 40, logitBias: { [EOS]: -99 } });
    expect(reply).toMatchObject({ text: expect.stringMatching(/./), usage: { reasoningTokens: 5 } });
  });
});

test("a model thinks before it calls, and a budget covers all the rounds", async () => {
  const first = ["<think>", "Ask", " the clock.", "</think>", `\n\n${call("time", "{}")}`];
  const model = await open(await puppet(first, ["<think>So", " it is", " noon.", "</think>Noon."], SWITCHED));
  const free = await model.generate("Hi", { tools: working });
  expect(free).toMatchObject({ reasoning: "Ask the clock.\n\nSo it is noon.", text: "Noon." });
  expect(free.messages.map(({ reasoning }) => reasoning)).toEqual(["Ask the clock.", undefined, "So it is noon."]);
  const bound = await model.generate("Hi", { tools: working, reasoning: { maxTokens: 2 } });
  expect(bound).toMatchObject({ reasoning: "Ask the clock.", usage: { reasoningTokens: 2 }, finishReason: "stop" });
});
