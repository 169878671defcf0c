import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Message } from "../../lib/index.js";
import { WorkerClient } from "../../lib/text/worker-client.js";
import { cleanExit, runScript } from "../model/child.js";
import { begin, ENDLESS, newFolder, open, share } from "../model/support.js";
import { failure } from "../support.js";
import { answer, audio, bytesOf, image, pathOf, pattern, SHORT, tiny, user, video } from "./support.js";

const CPU = { device: "cpu" } as const;
const [HOUSE, OTHER] = [image("plain.png"), image("grey.jpg")];
const REPLY: Message = { role: "assistant", content: "A house." };

/** Counts the pictures that are sent to be resized. */
function countResizes(): () => number {
  const { mock, mockRestore } = vi.spyOn(WorkerClient.prototype, "call");
  onTestFinished(mockRestore);
  return () => mock.calls.filter(([request]) => "bitmap" in request).length;
}

describe.each(["idefics3", "qwen3_vl", "qwen3_5", "gemma3", "gemma4"])("%s", (family) => {
  test("a follow-up decodes and encodes nothing, and another image never hits", async () => {
    const [model, cold] = [await open(tiny(family), CPU), await open(tiny(family), { ...CPU, prefixCache: false })];
    const followUp = (part) => [user(part, "What?"), REPLY, user("Why?")];
    const wanted = [await answer(cold, followUp(HOUSE)), await answer(cold, followUp(OTHER))];
    expect(wanted[0]).not.toEqual(wanted[1]);
    expect(await model.tokenize(followUp(OTHER))).toEqual(await model.tokenize(followUp(HOUSE)));

    await model.generate([user(HOUSE, "What?")], SHORT);
    const encoded = model.stats().encodedMedia as number;
    const resizes = countResizes();
    expect(await answer(model, followUp(HOUSE))).toEqual(wanted[0]);
    expect([resizes(), model.stats().encodedMedia]).toEqual([0, encoded]);
    expect(await answer(model, followUp(OTHER))).toEqual(wanted[1]);
    expect(model.stats().encodedMedia).toBe(2 * encoded);
  });

  test("calls with and without media share a batch, and each gets its own answer", async () => {
    const roomy = tiny(family, { "config.json": { text_config: { max_position_embeddings: 200_000 } } });
    const model = await open(roomy, { ...CPU, prefixCache: false });
    const prompts = [[user(HOUSE, "A")], [user("B")], [user("C", OTHER, HOUSE)], [user(OTHER, "A")]];
    const alone = [];
    for (const prompt of prompts) alone.push(await answer(model, prompt));
    const running = await begin(model.stream(prompts[0], { ...ENDLESS, temperature: 1 }));
    expect(await Promise.all(prompts.map((prompt) => answer(model, prompt)))).toEqual(alone);
    expect(model.stats().activeRequests).toBe(1);
    await running.return?.();
  });
});

const folder = tiny("gemma4");
const model = await share(folder, CPU);

test("calls that overlap decode one file once", async () => {
  const part = image(await pattern(33, 44));
  const resizes = countResizes();
  await Promise.all(["A", "B", "C"].map((text) => answer(model, [user(text, part)])));
  expect(resizes()).toBe(1);
});

test("the cache on disk knows an image in the next load, and tells it from another", async () => {
  const options = { ...CPU, prefixCache: { dir: newFolder() } };
  const prompt = (part) => [user(part, "Tell me all. ".repeat(30))];
  const first = await open(folder, options);
  const wanted = await answer(first, prompt(HOUSE));
  await first.dispose();
  const second = await open(folder, options);
  expect(await answer(second, prompt(HOUSE))).toEqual(wanted);
  expect(second.stats().encodedMedia).toBe(0);
  expect(await answer(second, prompt(OTHER))).toEqual(await answer(model, prompt(OTHER)));
});

test("a schema, beams and a score all see the image", async () => {
  const schema = { type: "object", properties: { red: { type: "boolean" } }, required: ["red"] };
  const results = [];
  for (const part of [HOUSE, OTHER]) {
    const prompt = [user(part, "Red?")];
    const typed = await model.generate(prompt, { schema, logprobs: 0, maxTokens: 99 });
    expect(typed.object).toEqual({ red: expect.any(Boolean) });
    const beams = await model.generate(prompt, { beams: { width: 1 }, maxTokens: 4, ignoreEos: true, logprobs: 0 });
    expect(beams.tokens).toEqual((await model.generate(prompt, SHORT)).tokens);
    results.push([
      typed.logprobs?.[0].logprob,
      beams.logprobs?.[0].logprob,
      (await model.score(prompt, ["yes"]))[0].logprob,
    ]);
  }
  for (const i of [0, 1, 2]) expect(results[0][i]).not.toBe(results[1][i]);
});

test("a round of tools keeps the image, and encodes it once", async () => {
  const fresh = await open(folder, CPU);
  const execute = vi.fn(() => "red");
  const tools = { look: { parameters: { type: "object", properties: {}, additionalProperties: false }, execute } };
  const options = { tools, toolChoice: "required", parallelToolCalls: false, maxSteps: 1, maxTokens: 90 } as const;
  const { messages, usage } = await fresh.generate([user(HOUSE, "Look.")], options);
  expect(messages.map(({ role }) => role)).toEqual(["assistant", "tool", "assistant"]);
  const prompts = [[], messages.slice(0, 2)].map((more) => fresh.tokenize([user(HOUSE, "Look."), ...more], { tools }));
  expect(usage.promptTokens).toBe((await Promise.all(prompts)).reduce((sum, ids) => sum + ids.length, 0));
  expect([execute.mock.calls.length, fresh.stats().encodedMedia]).toEqual([1, 1]);
});

test("a checkpoint goes on with its own image, and refuses another", async () => {
  const checkpoint = join(newFolder(), "reply");
  await answer(model, [user(HOUSE)], { checkpoint, maxTokens: 2 });
  const resumed = await answer(await open(folder, CPU), [user(HOUSE)], { checkpoint });
  expect(resumed).toEqual(await answer(model, [user(HOUSE)]));
  await expect(answer(model, [user(OTHER)], { checkpoint })).rejects.toMatchObject(
    failure("INVALID_ARGUMENT", "another prompt"),
  );
});

test("media past the context are refused before they are decoded, or dropped with their turns", async () => {
  const small = await open(folder, { ...CPU, contextLength: 120 });
  const history = [user(image(bytesOf("plain.png").subarray(0, -99))), REPLY, user(HOUSE, "What?")];
  await expect(small.generate(history)).rejects.toMatchObject(
    failure("CONTEXT_OVERFLOW", "prompt[0].content[0]: With it"),
  );
  const reply = await small.generate(history, { ...SHORT, overflow: "drop-oldest" });
  expect(reply.droppedMessages).toBe(2);
  expect(reply.logprobs?.map(({ token, logprob }) => [token, logprob])).toEqual(await answer(model, history.slice(2)));
});

test("a chat's history survives JSON, and a change of its files", async () => {
  const path = join(newFolder(), "screen.png");
  copyFileSync(pathOf("plain.png"), path);
  const tone = Float32Array.from({ length: 4000 }, (_, i) => Math.sin(i / 9) / 2);
  const parts = (picture) => [
    image(picture),
    video([new Blob([bytesOf("grey.jpg")])], { fps: 3 }),
    audio({ samples: tone, sampleRate: 8000, channels: 2 }),
    audio({ samples: Int16Array.from(tone, (x) => 9000 * x), sampleRate: 16_000 }),
  ];
  const chat = model.chat(SHORT);
  const { messages } = await chat.send(parts(pathToFileURL(path)));
  writeFileSync(path, "");
  const saved = (await open(folder, CPU)).chat({ ...SHORT, messages: JSON.parse(JSON.stringify(chat.messages)) });
  const { logprobs } = await model.generate([user(...parts("plain.png")), ...messages, user("More?")], SHORT);
  expect((await saved.send("More?")).logprobs).toEqual(logprobs);

  await expect(chat.send([image(pathToFileURL(path))])).rejects.toMatchObject(
    failure("INVALID_MEDIA", "prompt[2].content[0]"),
  );
  expect((await chat.send("More?")).logprobs).toEqual(logprobs);
});

test("an abort or a disposal during decoding rejects at once, and the image can be sent again", async () => {
  const own = await open(folder, CPU);
  const [first, second] = [[user(image(await pattern(900, 900)))], [user(image(await pattern(900, 901)))]];
  const resizes = countResizes();
  const controller = new AbortController();
  const aborted = own.generate(first, { signal: controller.signal }).catch((error) => error);
  while (resizes() === 0) await new Promise(setImmediate);
  controller.abort("enough");
  expect(await aborted).toBe("enough");
  expect(own.stats().encodedMedia).toBe(0);
  expect(await answer(own, first)).toHaveLength(4);

  const disposed = own.generate(second).catch((error) => error);
  while (resizes() === 2) await new Promise(setImmediate);
  await own.dispose();
  expect(await disposed).toMatchObject({ code: "DISPOSED" });
});

test("sharp loads at the first image, and an idle model lets the process end", async () => {
  const body = `
    const hasSharp = () => Object.keys(require.cache).some((path) => path.includes("/sharp/"));
    const model = await loadModel(folder);
    await model.generate("Hi", { maxTokens: 1 });
    const before = hasSharp();
    const content = [{ type: "image", image: require("node:fs").readFileSync(path) }];
    await model.generate([{ role: "user", content }], { maxTokens: 1 });
    console.log(before, hasSharp());`;
  expect(await runScript(body, { folder, path: pathOf("plain.png") })).toEqual(cleanExit("false true\n"));
});
