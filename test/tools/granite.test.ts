import { expect, test, vi } from "vitest";
import { z } from "zod";
import { tool } from "../../lib/index.js";
import { open } from "../model/support.js";

test("Granite 3.1 calls a tool unasked, and answers from its result", async () => {
  const model = await open("ibm-granite/granite-3.1-1b-a400m-instruct", { quantize: 8 });
  const execute = vi.fn(() => ({ celsius: 17, sky: "foggy" }));
  const parameters = z.object({ city: z.string() });
  const tools = { get_weather: tool({ description: "Get the current weather in a city", parameters, execute }) };
  const question = "What is the weather in Lima right now?";
  const reply = await model.generate(question, { tools, temperature: 0, maxTokens: 120 });

  expect(execute).toHaveBeenCalledExactlyOnceWith({ city: "Lima" }, expect.anything());
  expect(reply.messages.map(({ role }) => role)).toEqual(["assistant", "tool", "assistant"]);
  expect(reply).toMatchObject({ text: expect.stringContaining("17"), finishReason: "stop" });
  expect(reply.usage.cachedTokens).toBeGreaterThanOrEqual((await model.tokenize(question, { tools })).length);
});
