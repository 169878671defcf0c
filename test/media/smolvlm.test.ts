import { expect, test } from "vitest";
import { bestOf, longestBlock } from "../event-loop.js";
import { share } from "../model/support.js";
import { SMOLVLM } from "../support.js";
import { digest, expected, image, messagesOf, pattern, user } from "./support.js";

const model = await share(SMOLVLM, { device: "cpu" });
const { "thirteen tiles": slow, ...cases } = expected("smolvlm");

test.each(Object.keys(cases))("%s: the greedy answer is transformers'", async (name) => {
  const messages = await messagesOf(cases[name].messages);
  expect(digest(await model.tokenize(messages))).toBe(cases[name].ids);
  const { tokens, text } = await model.generate(messages, { maxTokens: 24 });
  expect([...tokens]).toEqual(cases[name].tokens);
  expect(text).toBe(cases[name].text.trimStart());
});

test("a follow-up finds the picture and the reply in the cache", async () => {
  const chat = model.chat({ maxTokens: 24 });
  const first = await chat.send((await messagesOf(cases.sign.messages))[0].content);
  const { encodedMedia } = model.stats();
  const { text, usage } = await chat.send("What colour is it?");
  expect(text).toMatch(/red/i);
  expect(usage.cachedTokens).toBeGreaterThanOrEqual(first.usage.contextTokens);
  expect(model.stats().encodedMedia).toBe(encodedMedia);
});

test("by default a picture has transformers' thirteen tiles", async () => {
  expect(digest(await model.tokenize(await messagesOf(slow.messages)))).toBe(slow.ids);
});

test("a photograph is decoded and resized while the event loop turns", async () => {
  const photo = await pattern(1500, 2000);
  let maxTokens = 64;
  // Another limit makes it another part.
  const measure = () => longestBlock(() => model.tokenize([user(image(photo, { maxTokens: maxTokens++ }))]));
  expect(await bestOf(20, measure)).toBeLessThan(20);
});
