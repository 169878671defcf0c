import { expect, test } from "vitest";
import type { Message } from "../../lib/index.js";
import { failure } from "../support.js";
import { begin, collect, drain, ENDLESS, roomy, share } from "./support.js";

const model = await share(roomy());
const short = { maxTokens: 6, ignoreEos: true };
const user = (content: string): Message => ({ role: "user", content });
const assistant = (content: string): Message => ({ role: "assistant", content });
const answerTo = async (...messages: Message[]) => (await model.generate(messages, short)).text;
const busy = failure("INVALID_ARGUMENT", "still writing");

test("send and stream answer the whole history, and add to it", async () => {
  const chat = model.chat({ system: "Be brief.", messages: [user("A"), assistant("B")], ...short });
  const history: Message[] = [{ role: "system", content: "Be brief." }, user("A"), assistant("B"), user("C")];
  history.push(assistant(await answerTo(...history)), user("D"));
  history.push(assistant(await answerTo(...history)));

  expect((await chat.send("C")).messages).toEqual([history[4]]);
  expect((await collect(chat.stream("D"))).reply.messages).toEqual([history[6]]);
  expect(chat.messages).toEqual(history);
});

test("a send's options win over the chat's, for that send only", async () => {
  const chat = model.chat(short);
  expect((await chat.send("A", { maxTokens: 2 })).tokens).toHaveLength(2);
  expect((await chat.send("B", { maxTokens: undefined })).tokens).toHaveLength(6);
});

test("the history may be edited or replaced, and answered as it stands", async () => {
  const given = [user("A")];
  const chat = model.chat({ messages: given, ...short });
  const reply = await chat.send();
  Object.assign(reply.messages[0] as Message, { content: "edited" });
  expect(chat.messages).toEqual([user("A"), assistant(await answerTo(user("A")))]);
  expect(given).toEqual([user("A")]);

  chat.messages = [user("B")];
  expect((await chat.send()).text).toBe(await answerTo(user("B")));
  chat.messages = [{ role: "robot" } as never];
  await expect(chat.send("C")).rejects.toMatchObject(failure("INVALID_ARGUMENT", "messages[0]"));
});

test("continue extends the last message", async () => {
  const chat = model.chat({ messages: [user("A"), assistant("Well")], ...short });
  const { text } = await chat.send(undefined, { continue: true });
  expect(text).not.toContain("Well");
  expect(chat.messages).toEqual([user("A"), assistant(`Well${text}`)]);
});

test("one send at a time, and the history changes only when it finishes", async () => {
  const chat = model.chat(short);
  const first = chat.send("A");
  expect(chat.messages).toEqual([]);
  await expect(chat.send("B")).rejects.toMatchObject(busy);
  await expect(collect(chat.stream("B"))).rejects.toMatchObject(busy);
  const { text } = await first;
  expect(chat.messages).toEqual([user("A"), assistant(text)]);
});

test("a stream whose finish is unread still holds the chat", async () => {
  const chat = model.chat(short);
  const reader = await begin(chat.stream("A"));
  await model.generate("Long enough for the other to end", { maxTokens: 50, ignoreEos: true });
  await expect(chat.send("B")).rejects.toMatchObject(busy);
  await drain(reader);
  expect(chat.messages).toEqual([user("A"), assistant(await answerTo(user("A")))]);
});

test("the next send may start from the finish event", async () => {
  const chat = model.chat(short);
  for await (const event of chat.stream("A")) {
    if (event.type === "finish") await chat.send("B");
  }
  expect(chat.messages).toMatchObject([user("A"), { role: "assistant" }, user("B"), { role: "assistant" }]);
});

test("a stream answers the history as it is at the first read", async () => {
  const chat = model.chat(short);
  const later = chat.stream("B");
  await chat.send("A");
  const history = [...chat.messages, user("B")];
  await collect(later);
  expect(chat.messages).toEqual([...history, assistant(await answerTo(...history))]);
});

test.each(["break", "abort", "abort without a further read", "failure"])(
  "after %s the chat goes on as if cold",
  async (how) => {
    const chat = model.chat();
    const controller = new AbortController();
    if (how === "failure") {
      await expect(chat.send("x".repeat(300_000))).rejects.toMatchObject({ code: "CONTEXT_OVERFLOW" });
    } else {
      const reader = await begin(chat.stream("A", { ...ENDLESS, signal: controller.signal }));
      if (how === "break") await reader.return?.();
      else controller.abort();
      if (how === "abort") await expect(drain(reader)).rejects.toBe(controller.signal.reason);
    }
    await chat.send("B", short);
    expect(chat.messages).toEqual([user("B"), assistant(await answerTo(user("B")))]);
  },
);

test("a send may follow an abort at once", async () => {
  const chat = model.chat();
  const controller = new AbortController();
  const first = chat.send("A", { ...ENDLESS, signal: controller.signal });
  controller.abort();
  const outcomes = await Promise.allSettled([first, chat.send("B", short)]);
  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
  expect(chat.messages).toEqual([user("B"), assistant(await answerTo(user("B")))]);
});

test("faulty chats are refused", async () => {
  const twice = { system: "A", messages: [{ role: "system", content: "B" } as const] };
  expect(() => model.chat(twice)).toThrow(expect.objectContaining(failure("INVALID_ARGUMENT", "system")));
  expect(() => model.chat({ topP: 2 })).toThrow(expect.objectContaining(failure("INVALID_ARGUMENT", "topP")));
  await expect(model.chat().send()).rejects.toMatchObject(failure("INVALID_ARGUMENT", "empty"));
  await expect(model.chat().send(7 as never)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "content"));
});
