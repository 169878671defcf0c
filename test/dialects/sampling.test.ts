import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import type { GenerateOptions, Model } from "../../lib/index.js";
import { checkpoint, share } from "../model/support.js";
import { codecOf, expected, filesOf, NAMES } from "./support.js";

const object = (properties: object, required = Object.keys(properties)) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const SHORT = { type: "string", maxLength: 4 };
const tools = {
  get: { parameters: object({}) },
  get_weather: {
    parameters: object(
      {
        zone: SHORT,
        day: { type: ["string", "null"], maxLength: 3 },
        code: { enum: ["007", "true", 7] },
        hours: { type: "array", items: { type: "integer", minimum: 0, maximum: 23 }, maxItems: 2 },
        place: object({ name: SHORT, exact: { type: "boolean" } }),
      },
      ["zone", "code"],
    ),
  },
};
const ajv = new Ajv({ strict: false });
const SEEDS = [1, 2, 3, 4, 5, 6];

function sample(model: Model, options: GenerateOptions) {
  return Promise.all(SEEDS.map((seed) => model.generate("Hi", { temperature: 2, maxTokens: 400, seed, ...options })));
}

function expectValid(calls: { name: string; arguments: unknown }[]) {
  for (const call of calls)
    expect(ajv.validate(tools[call.name].parameters, call.arguments), JSON.stringify(call)).toBe(true);
}

describe.each(NAMES)("a random model under the grammar of %s", async (name) => {
  const config = { max_position_embeddings: 4096, eos_token_id: null };
  const model = await share(checkpoint("llama-f32", { ...filesOf(name), "config.json": config }));
  const { dialect, stopTokens } = await codecOf(name);
  const brief = dialect.reasoning && { reasoning: { maxTokens: 5 } };
  const biased = async (tokens: string[], bias: number) => {
    const ids = await Promise.all(tokens.map((token) => model.tokenize(token, { raw: true })));
    return Object.fromEntries(ids.filter(({ length }) => length === 1).map(([id]) => [id, bias]));
  };
  const { controls, added } = expected.families[name];
  const markers = [...dialect.calls.markers, ...(dialect.reasoning?.markers ?? [])].filter((m) => /[>\]]$/.test(m));
  const eager = await biased([...controls, ...added], 10);

  test("makes only valid calls when it must call", async () => {
    const replies = await sample(model, { tools, toolChoice: "required", logitBias: eager, ...brief });
    const finished = replies.filter((reply) => reply.finishReason !== "length");
    expect(finished.length).toBeGreaterThan(SEEDS.length / 2);
    for (const reply of finished) expect(reply).toMatchObject({ text: "", finishReason: "tool-calls" });
    expectValid(replies.flatMap((reply) => reply.toolCalls));
  });

  test("makes one call to the tool that is named, or just one if calls are not parallel", async () => {
    for (const { toolCalls } of await sample(model, { tools, toolChoice: { name: "get_weather" }, ...brief })) {
      expect(toolCalls.map((call) => call.name)).toEqual(["get_weather"]);
      expectValid(toolCalls);
    }
    const logitBias = Object.fromEntries(stopTokens.map((id) => [id, -100]));
    const single = await sample(model, {
      tools,
      toolChoice: "required",
      parallelToolCalls: false,
      logitBias,
      ...brief,
    });
    expect(single.map((reply) => reply.toolCalls.length)).toEqual(SEEDS.map(() => 1));
  });

  test("opens a call from free text only if it may, and shows no marker", async () => {
    const logitBias = await biased(markers, 14);
    const auto = await sample(model, { tools, parallelToolCalls: false, logitBias, ...brief });
    const none = await sample(model, { tools, toolChoice: "none", maxTokens: 60, logitBias, ...brief });
    // The others' calls open with text that a random model never hits on.
    if (dialect.calls.triggers.some((text) => [...controls, ...added].includes(text))) {
      expect(auto.flatMap((reply) => reply.toolCalls)).not.toEqual([]);
    }
    expectValid(auto.flatMap((reply) => reply.toolCalls));
    expect(none.flatMap((reply) => reply.toolCalls)).toEqual([]);
    for (const { text, reasoning } of [...auto, ...none]) {
      expect(markers.filter((marker) => text.includes(marker) || reasoning.includes(marker))).toEqual([]);
    }
  });

  test("gives either the typed answer or calls", async () => {
    const schema = object({ n: { type: "integer", minimum: 0, maximum: 9 } });
    for (const reply of await sample(model, { tools, schema, parallelToolCalls: false, ...brief })) {
      expect(reply.text).toMatch(reply.toolCalls.length > 0 ? /^$/ : /^\{"n": \d\}$/);
      expectValid(reply.toolCalls);
    }
  });

  test.runIf(dialect.reasoning).each([0, 1, 12])(
    "thinks for its budget of %i tokens before the constraint acts",
    async (maxTokens) => {
      const opener = await model.tokenize(dialect.reasoning.open, { raw: true });
      const logitBias = { ...Object.fromEntries([...opener].map((id) => [id, 30])), ...(await biased(["Z"], 90)) };
      const options = { reasoning: { maxTokens }, logitBias };
      for (const { text, reasoning } of await sample(model, { ...options, choices: ["\nyes", " no"] })) {
        expect(["\nyes", " no"]).toContain(text);
        expect(reasoning).toBe("Z".repeat(maxTokens));
      }
    },
  );
});
