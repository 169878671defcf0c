import { expect, test } from "vitest";
import { checkpoint, share } from "../model/support.js";
import { all, refused, shareServer } from "./support.js";

const model = await share(checkpoint("llama-f32"));
const { client } = await shareServer({ models: { tiny: model } });
const ask = (fields: object) => client.completions.create({ model: "tiny", prompt: "Once", ...fields });
const continuation = async (text: string) => (await model.generate(text, { raw: true, maxTokens: 16 })).text;

test("each form of prompt is continued without a template, for 16 tokens", async () => {
  const ids = [...(await model.tokenize("Once", { raw: true }))];
  const text = await continuation("Once");
  for (const prompt of ["Once", ["Once"], ids, [ids]]) {
    expect(await ask({ prompt, best_of: 1, suffix: null })).toMatchObject({
      object: "text_completion",
      choices: [{ index: 0, text, finish_reason: "length", logprobs: null }],
      usage: { prompt_tokens: ids.length, completion_tokens: 16 },
    });
    expect((await ask({ prompt, echo: true })).choices[0].text).toBe(`Once${text}`);
  }
});

test("choices are in the order of their prompts, streamed or not", async () => {
  const fields = { model: "tiny", prompt: ["Once", "Twice"], n: 2, echo: true };
  const wanted = await Promise.all(
    ["Once", "Once", "Twice", "Twice"].map(async (one) => one + (await continuation(one))),
  );
  expect((await ask(fields)).choices.map(({ text }) => text)).toEqual(wanted);
  const texts = ["", "", "", ""];
  for (const { choices } of await all(client.completions.create({ ...fields, stream: true }))) {
    texts[choices[0].index] += choices[0].text;
  }
  expect(texts).toEqual(wanted);
});

test("logprobs have the older shape", async () => {
  const [x] = await model.tokenize("x", { raw: true });
  const fields = { model: "tiny", prompt: "Once", max_tokens: 3, logit_bias: { [x]: 100 }, logprobs: 1 };
  const { logprobs } = await model.generate("Once", { raw: true, maxTokens: 3, logitBias: { [x]: 100 }, logprobs: 1 });
  expect((await ask(fields)).choices[0].logprobs).toEqual({
    tokens: ["x", "x", "x"],
    token_logprobs: logprobs.map(({ logprob }) => logprob),
    top_logprobs: logprobs.map(({ logprob, top }) => ({ x: logprob, [top[0].text]: top[0].logprob })),
    text_offset: [4, 5, 6],
  });
  const chunks = await all(client.completions.create({ ...fields, stream: true }));
  expect(chunks.flatMap(({ choices }) => choices[0].logprobs?.text_offset ?? [])).toEqual([4, 5, 6]);
});

test.each([
  [{ suffix: "end" }, "suffix"],
  [{ best_of: 3 }, "best_of"],
  [{ echo: true, logprobs: 0 }, "echo"],
  [{ prompt: ["a", "b"], n: 65 }, "n"],
  [{ prompt: [] }, "prompt"],
  [{ prompt: [9999] }, "prompt"],
  [{ prompt: [9999], echo: true }, "prompt"],
  [{ prompt: ["a", ""] }, "prompt"],
])("%j is refused", (fields, param) => expect(ask(fields)).rejects.toMatchObject(refused(400, param)));
