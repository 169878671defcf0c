import { expect, test } from "vitest";
import type { EncodeOptions, Prompt } from "../../lib/text/index.js";
import { failure } from "../support.js";
import { codecOf, templateOf } from "./support.js";

const OFF = { reasoning: { enabled: false } };

async function start(name: string, prompt: Prompt, options: EncodeOptions = {}, template?: string) {
  const codec = await codecOf(name, template);
  const ids = await codec.encode(prompt, options);
  return { text: codec.decode(ids), opening: codec.opening(ids, prompt, options) };
}

test.each([
  ["hermes", "undecided", "undecided", "assistant\n<think>\n\n</think>\n\n"],
  ["qwen-xml", "reasoning", "reasoning", "assistant\n<think>\n\n</think>\n\n"],
  ["mistral", "undecided", "undecided", "[/INST][THINK][/THINK]"],
  ["gemma4", "answer", "undecided", "assistant\n<|channel>thought\n<channel|>"],
  ["glm", "reasoning", "reasoning", "<|assistant|></think>"],
  ["glm-lines", "undecided", "undecided", "<|assistant|>\n<think></think>"],
  ["harmony", "undecided", "undecided", "assistant<|channel|>analysis<|message|><|end|><|start|>assistant"],
])("%s opens as its prompt ends, whatever a user writes, and can be switched off", async (name, usual, on, closed) => {
  const { open, close } = (await codecOf(name)).dialect.reasoning;
  for (const text of ["Hi", open, close]) {
    expect((await start(name, text)).opening).toBe(usual);
    expect((await start(name, text, { reasoning: { enabled: true } })).opening).toBe(on);
  }
  const off = await start(name, "Hi", OFF);
  expect(off.text.slice(-closed.length)).toBe(closed);
  expect(off.opening).toBe(name === "harmony" ? "header" : "answer");
});

test.each([
  ["hermes", "It is", "answer"],
  ["hermes", "<think>\nLet me", "reasoning"],
  ["hermes", "<think>Hm</think> It is", "answer"],
  ["hermes", "The tag <think>", "answer"],
  ["hermes", "", "undecided"],
  ["qwen-xml", "It is", "answer"],
  ["mistral", "[THINK]Only text", "answer"],
  ["harmony", "It is", "answer"],
  ["harmony", "", "answer"],
])("%s goes on with %j in: %s", async (name, content, opening) => {
  const messages: Prompt = [
    { role: "user", content: "<think>" },
    { role: "assistant", content },
  ];
  expect((await start(name, messages, { continue: true })).opening).toBe(opening);
});

test.each([
  ["hermes", "<think>a<|im_end|>b", "undecided"],
  ["hermes", "a<think>b", "reasoning"],
  ["hermes", "a<think>b</think>c", "answer"],
  ["harmony", "<|start|>assistant", "undecided"],
  ["harmony", "Once upon", "answer"],
])("%s goes on with the raw prompt %j in: %s", async (name, text, opening) => {
  expect((await start(name, text, { raw: true })).opening).toBe(opening);
});

test("a model that does not think takes false, and refuses the rest", async () => {
  expect(await start("granite", "Hi", OFF)).toEqual(await start("granite", "Hi"));
  for (const reasoning of [{ enabled: true }, { effort: "low" as const }]) {
    await expect(start("granite", "Hi", { reasoning })).rejects.toMatchObject(failure("UNSUPPORTED", "no reasoning"));
  }
});

test("an effort is honoured or refused", async () => {
  const effort = (level: "low" | "medium" | "high") => ({ reasoning: { effort: level } });
  const refusal = failure("UNSUPPORTED", "reasoning effort");
  expect((await start("harmony", "Hi", effort("low"))).text).toContain("Effort: low");
  await expect(start("hermes", "Hi", effort("low"))).rejects.toMatchObject(refusal);
  const partial = `{{ 'Harder' if reasoning_effort == 'high' else 'Max' }}${templateOf("hermes")}`;
  expect((await start("hermes", "Hi", effort("high"), partial)).text).toContain("Harder");
  await expect(start("hermes", "Hi", effort("low"), partial)).rejects.toMatchObject(refusal);
});

test("an effort of none is a switch", async () => {
  const template = `{{ reasoning_effort | default('none') }}${templateOf("mistral")}`;
  expect((await start("mistral", "Hi", { reasoning: { enabled: true } }, template)).text).toBe("high[INST]Hi[/INST]");
  expect(await start("mistral", "Hi", OFF, template)).toEqual({ text: "none[INST]Hi[/INST]", opening: "answer" });
});

test("templateArgs may switch reasoning too, but not against the option", async () => {
  expect((await start("hermes", "Hi", { templateArgs: { enable_thinking: false } })).opening).toBe("answer");
  const clash = start("hermes", "Hi", { ...OFF, templateArgs: { enable_thinking: true } });
  await expect(clash).rejects.toMatchObject(failure("INVALID_ARGUMENT", "enable_thinking"));
});
