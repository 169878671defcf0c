import { expect, test } from "vitest";
import type { Message } from "../../lib/index.js";
import { dropOldest } from "../../lib/model/overflow.js";
import { open, share } from "../model/support.js";
import { failure, seeded } from "../support.js";
import { ASK, essence, qwen } from "./support.js";

const CONTEXT = 512;
const model = await share(qwen(), { device: "cpu", contextLength: CONTEXT });
const overflow = "drop-oldest";
const system: Message = { role: "system", content: "Be brief." };
const question: Message = { role: "user", content: "And now?" };
const history = (turns: number): Message[] =>
  Array.from({ length: turns }, (_, i): Message[] => [
    { role: "user", content: `Question ${i}` },
    { role: "assistant", content: [{ type: "text", text: `Answer ${i}` }] },
  ]).flat();

test("a prompt that fits is left whole", async () => {
  for (const prompt of ["Hi", [system, ...history(3), question]]) {
    const reply = await model.generate(prompt, { ...ASK, overflow });
    expect(reply).toMatchObject({ droppedMessages: 0, logprobs: (await model.generate(prompt, ASK)).logprobs });
  }
});

test.each([20, 4000])("of %i turns, the system message and the latest whole turns stay", async (turns) => {
  const messages = [system, ...history(turns), question];
  await expect(model.generate(messages, ASK)).rejects.toMatchObject({ code: "CONTEXT_OVERFLOW" });
  const reply = await model.generate(messages, { ...ASK, overflow });
  const kept = messages.slice(1 + (reply.droppedMessages as number));
  expect(kept[0]?.role).toBe("user");
  expect(reply.usage.promptTokens).toBeGreaterThan((CONTEXT * 2) / 3);
  expect(essence(reply)).toEqual(essence(await model.generate([system, ...kept], ASK)));
});

test.each([
  [undefined, CONTEXT / 4],
  [200, 200],
  [10_000, CONTEXT / 2],
])("with maxTokens %s the reply has room for %i", async (maxTokens, room) => {
  const reply = await model.generate([...history(30), question], { overflow, maxTokens, ignoreEos: true });
  expect(reply.tokens.length).toBeGreaterThanOrEqual(room);
  expect(reply.droppedMessages).toBeLessThan(60);
});

test("the last turn is never dropped or cut", async () => {
  const ending = (length: number): Message[] => [system, ...history(3), { role: "user", content: "?".repeat(length) }];
  expect(await model.generate(ending(450), { overflow })).toMatchObject({ droppedMessages: 6 });
  for (const length of [600, 500_000]) {
    await expect(model.generate(ending(length), { overflow })).rejects.toMatchObject({ code: "CONTEXT_OVERFLOW" });
  }
  const open: Message = { role: "assistant", content: "Well," };
  const reply = await model.generate([...ending(420), open], { overflow, continue: true });
  const kept = [system, ...ending(420).slice(-1), open];
  expect(reply.usage.promptTokens).toBe((await model.tokenize(kept, { continue: true })).length);
});

test("a chat goes on past its context, keeps its history, and mostly finds its prefix cached", async () => {
  const wide = await open(qwen(), { contextLength: 1024, threads: 1 });
  const chat = wide.chat({ system: "Be brief.", overflow, maxTokens: 8, ignoreEos: true });
  const replies = [];
  for (let i = 0; i < 70; i++) replies.push(await chat.send(`Question ${i}`));
  expect(chat.messages).toHaveLength(141);
  const shortened = replies.filter(({ droppedMessages }) => droppedMessages);
  expect(shortened.length).toBeGreaterThan(30);
  const hits = shortened.filter(({ usage }) => usage.promptTokens - usage.cachedTokens < 100);
  expect(hits.length / shortened.length).toBeGreaterThan(0.75);
});

test("raw text and token ids are refused", async () => {
  const refusal = failure("INVALID_ARGUMENT", "no turns");
  await expect(model.generate("Hi", { overflow, raw: true })).rejects.toMatchObject(refusal);
  await expect(model.generate(Uint32Array.of(1), { overflow })).rejects.toMatchObject(refusal);
});

test("any history is cut between turns, within the budget, in few encodes", async () => {
  const { below } = seeded(3);
  const roles = ["user", "assistant", "user", "assistant", "system", "tool"] as const;
  for (let round = 0; round < 300; round++) {
    const length = 1 + below(round % 30 ? 60 : 10_000);
    const messages = Array.from({ length }, (_, i) => ({
      role: i < round % 3 ? "system" : (roles[below(6)] as Message["role"]),
      content: "x".repeat(below(below(10) ? 100 : 3000)),
    }));
    const budget = 50 + below(2000);
    let encodes = 0;
    const sizeOf = (list: readonly Message[]) => list.reduce((sum, { content }) => sum + 4 + (content.length >> 2), 0);
    const { ids, droppedMessages } = await dropOldest(messages, budget, async (list) => {
      encodes++;
      return { ids: new Uint32Array(sizeOf(list)) };
    });
    expect(encodes).toBeLessThanOrEqual(12);
    if (sizeOf(messages) <= budget) expect(droppedMessages).toBe(0);
    const first = Math.max(
      0,
      messages.findIndex(({ role }) => role !== "system"),
    );
    const rest = messages.slice(first + droppedMessages);
    expect(ids.length).toBe(sizeOf([...messages.slice(0, first), ...rest]));
    if (droppedMessages > 0) expect(rest.find(({ role }) => role !== "system")?.role).toBe("user");
    const speakers = rest.filter(({ role }) => role !== "system");
    if (ids.length > budget) expect(speakers.slice(1).map(({ role }) => role)).not.toContain("user");
  }
});

test("past reasoning takes room only if the template shows it", async () => {
  const reasoning = "x".repeat(10_000);
  const messages = [...history(8).map((one) => (one.role === "user" ? one : { ...one, reasoning })), question];
  const encoder = (cost: number) => async (list: readonly Message[]) => ({
    ids: new Uint32Array(list.reduce((sum, one) => sum + 5 + (one.reasoning ? cost : 0), 0)),
  });
  expect((await dropOldest(messages, 250, encoder(0))).droppedMessages).toBe(0);
  expect((await dropOldest(messages, 250, encoder(100))).droppedMessages).toBe(12);
});
