import { appendFileSync, copyFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { GenerateOptions } from "../../lib/index.js";
import { script, startNode, startProcess } from "../model/child.js";
import {
  begin,
  collect,
  dictate,
  ENDLESS,
  newFolder,
  open,
  roomy,
  share,
  checkpoint as tiny,
} from "../model/support.js";
import { failure } from "../support.js";
import { essence, SAVED } from "./support.js";

const folder = roomy();
const model = await share(folder, { device: "cpu", prefixCache: false });
const newPath = () => join(newFolder(), "reply.checkpoint");
const sampled = { ...ENDLESS, temperature: 1, repetitionPenalty: 1.2, presencePenalty: 0.5, frequencyPenalty: 0.01 };
const linesOf = (path: string) => readFileSync(path, "utf8").split("\n").filter(Boolean);
const seedIn = (path: string) => Number(linesOf(path)[0]?.split(" ").at(-2));
const tokensIn = (path: string) => linesOf(path).flatMap((line) => line.match(/\[\d+(?=\]|,\[)/g) ?? []).length;

/** The reply, and how many of its tokens came from the file. */
async function run(options: GenerateOptions, prompt: string | Uint32Array = "Hi") {
  const { events, texts, reply } = await collect(model.stream(prompt, options));
  expect(texts.map(({ text }) => text).join("")).toBe(reply.text);
  const total = events.find((event) => event.type === "prefill")?.total;
  return { reply: essence(reply), replayed: total === undefined ? "all" : total - reply.usage.promptTokens };
}

test.each([7, undefined])("a process that is killed goes on in another to the same text (seed %s)", async (seed) => {
  const options = { ...sampled, seed, checkpoint: newPath() };
  const body = `
    const model = await loadModel(folder, { device: "cpu", threads: 1 });
    for await (const event of model.stream("Hi", options)) if (event.type === "text") process.stdout.write(event.text);`;
  const child = startNode(["-e", script(body, { folder, options })]);
  await expect.poll(() => tokensIn(options.checkpoint), { timeout: 20_000, interval: 10 }).toBeGreaterThan(0);
  child.process.kill("SIGKILL");
  const { code, stdout } = await child.ended;
  expect(code).toBe("SIGKILL");
  expect(statSync(options.checkpoint).mode & 0o777).toBe(0o600);

  const saved = tokensIn(options.checkpoint);
  const { reply, replayed } = await run({ ...options, maxTokens: saved + 100 });
  expect(replayed).toBe(saved);
  expect(reply).toEqual(
    (await run({ ...sampled, seed: seed ?? seedIn(options.checkpoint), maxTokens: saved + 100 })).reply,
  );
  const common = Math.min(stdout.length, reply.text.length) - 1;
  expect(reply.text.slice(0, common)).toBe(stdout.slice(0, common));
});

test("a reply goes on from any token: within a character, within a stop string, or at its end", async () => {
  const prompt = Uint32Array.of(299);
  const written = { ...(await dictate(model, "x€😀 QZJ!")), logprobs: 2 };
  for (const options of [written, { ...written, stop: ["QZJ"] }, { ...sampled, seed: 1, logprobs: 0, maxTokens: 12 }]) {
    const expected = (await run(options, prompt)).reply;
    for (let maxTokens = 1; maxTokens <= options.maxTokens; maxTokens++) {
      const checkpoint = newPath();
      const part = (await run({ ...options, checkpoint, maxTokens }, prompt)).reply;
      const ended = part.finishReason === "stop" || maxTokens === options.maxTokens;
      expect(await run({ ...options, checkpoint }, prompt)).toEqual({
        reply: expected,
        replayed: ended ? "all" : maxTokens,
      });
      expect(await run({ ...options, checkpoint, maxTokens }, prompt)).toEqual({ reply: part, replayed: "all" });
    }
  }
});

test("an abort saves what was drawn, and the call can be repeated at once", async () => {
  const options = { ...sampled, seed: 2, checkpoint: newPath() };
  const reader = await begin(model.stream("Hi", options));
  await expect(model.generate("Hi", options)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "Another call"));
  await reader.return?.();
  const { reply, replayed } = await run({ ...options, maxTokens: 1 });
  expect(replayed).toBe("all");
  expect(reply).toEqual((await run({ ...sampled, seed: 2, maxTokens: 1 })).reply);
});

test("torn, damaged and repeated lines cost only their tokens", async () => {
  const options = { ...sampled, seed: 3, checkpoint: newPath() };
  const { checkpoint } = options;
  const expected = (await run({ ...sampled, seed: 3, maxTokens: 40 })).reply;
  for (const maxTokens of [10, 20, 30]) await run({ ...options, maxTokens });
  const lines = linesOf(checkpoint);
  const text = lines.join("\n");
  for (const [content, kept] of [
    [text.slice(0, -3), 20],
    [text.replace(/(\[\[\d+\]),/, "$1,[1],"), 0],
    [[...lines, ...lines].join("\r\n"), 30],
    [`${text}\n${"\0".repeat(500)}`, 30],
  ] as const) {
    writeFileSync(checkpoint, content);
    expect(await run({ ...options, maxTokens: 40 })).toEqual({ reply: expected, replayed: kept });
    expect(await run({ ...options, maxTokens: 40 })).toEqual({ reply: expected, replayed: "all" });
  }
});

test("another call is refused, and the file stays as it was", async () => {
  const options = { ...sampled, maxTokens: 5, checkpoint: newPath() };
  await model.generate("Hi", options);
  const before = readFileSync(options.checkpoint);
  const refusal = failure("INVALID_ARGUMENT", "another prompt, options or model");
  await expect(model.generate("Ho", options)).rejects.toMatchObject(refusal);
  await expect((await open(tiny("qwen3-bf16"))).generate("Hi", options)).rejects.toMatchObject(refusal);
  const changes = {
    temperature: 0.5,
    topK: 9,
    topP: 0.5,
    minP: 0.1,
    seed: 1,
    stop: ["x"],
    ignoreEos: false,
    logprobs: 0,
  };
  const penalties = { repetitionPenalty: 1, presencePenalty: 0, frequencyPenalty: 0, logitBias: { 1: -Infinity } };
  for (const [name, value] of Object.entries({ ...changes, ...penalties })) {
    await expect(model.generate("Hi", { ...options, [name]: value }), name).rejects.toMatchObject(refusal);
  }
  expect(readFileSync(options.checkpoint)).toEqual(before);
});

test.each([
  ["My notes\n", "INVALID_ARGUMENT", "not a checkpoint"],
  ["\0".repeat(5000), "INVALID_ARGUMENT", "not a checkpoint"],
  ["mlx-inference checkpoint 2 new fields\n", "UNSUPPORTED", "version 2"],
  ["mlx-inference checkpoint 1 abc", "IO_FAILED", "damaged"],
])("a foreign file is refused and kept (%#)", async (content, code, message) => {
  const checkpoint = newPath();
  appendFileSync(checkpoint, content);
  await expect(model.generate("Hi", { checkpoint })).rejects.toMatchObject(failure(code, message));
  expect(readFileSync(checkpoint, "utf8")).toBe(content);
});

test("a path that cannot be written is IO_FAILED, at the start or when the disk fills", async () => {
  for (const checkpoint of [newFolder(), join(newFolder(), "missing/file")]) {
    await expect(model.generate("Hi", { checkpoint })).rejects.toMatchObject(failure("IO_FAILED", checkpoint));
  }
  const options = { ...sampled, seed: 4, logprobs: 5, checkpoint: newPath() };
  const body = 'await (await loadModel(folder)).generate("Hi", options).catch((error) => console.log(error.code));';
  const limited = ["-c", 'ulimit -f 8; exec "$0" -e "$1"', process.execPath, script(body, { folder, options })];
  expect(await startProcess("sh", limited).ended).toEqual({ code: 0, stdout: "IO_FAILED\n", stderr: "" });
  const expected = await run({ ...options, checkpoint: undefined, maxTokens: 50 });
  expect((await run({ ...options, maxTokens: 50 })).reply).toEqual(expected.reply);
});

test("a chat takes a checkpoint for one send", async () => {
  const checkpoint = newPath();
  expect(() => model.chat({ checkpoint } as never)).toThrow(/one reply/);
  const chats = [1, 2].map(() => model.chat({ ...sampled, maxTokens: 20 }));
  for (const chat of chats) await chat.send("Hi", { checkpoint });
  expect(chats[1]?.messages).toEqual(chats[0]?.messages);
});

test("a file of version 1 still opens", async () => {
  const checkpoint = newPath();
  copyFileSync(join(SAVED, "v1.checkpoint"), checkpoint);
  const options = { ...sampled, logprobs: 1, stop: ["never"], logitBias: { 5: -Infinity }, maxTokens: 12 };
  const { reply, replayed } = await run({ ...options, checkpoint });
  expect(replayed).toBe(8);
  expect(reply.tokens).toEqual((await run({ ...options, seed: seedIn(checkpoint) })).reply.tokens);
});
