import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { convert } from "../../lib/index.js";
import { needs } from "../audio/support.js";
import { newFolder, open } from "../model/support.js";
import { FLOAT16_CACHE, INT8_INPUTS } from "../model/tolerances.js";
import { ROOT } from "../support.js";
import { errorOf, expected, messagesOf, tiny } from "./support.js";

needs("ffmpeg");
const cases = expected("tiny");

describe.each(Object.keys(cases))("%s", (family) => {
  const one = cases[family];

  test.each(["", "mlx"])("ids, logits and a score match transformers, from files (kernels: %j)", async (kernels) => {
    const model = await open(tiny(family), { device: "cpu", kernels });
    const messages = await messagesOf(one.messages);
    expect([...(await model.tokenize(messages))]).toEqual(one.ids);
    expect(await errorOf(model, one)).toBeLessThan(FLOAT16_CACHE);
    const [{ logprob, tokens }] = await model.score(messages, [one.continuation]);
    // Each token's logit may err by that share of a typical logit.
    const typical = Math.hypot(...one.logits) / Math.sqrt(one.logits.length);
    expect(Math.abs(logprob - one.logprob)).toBeLessThan(FLOAT16_CACHE * typical * tokens);
  });
});

test.each(["idefics3", "qwen3_vl", "gemma3", "gemma4"])(
  "%s, as mlx-vlm converts it to 8 bits, is near",
  async (family) => {
    const folder = tiny(family);
    cpSync(join(ROOT, "test/fixtures/media", `${family}-mlx`), folder, { recursive: true });
    expect(await errorOf(await open(folder, { device: "cpu" }), cases[family])).toBeLessThan(INT8_INPUTS);
  },
);

test.each(["qwen3_vl", "gemma4"])("%s still sees and hears once it is converted here", async (family) => {
  const folder = newFolder();
  await convert(tiny(family), folder, { quantize: { bits: 8, groupSize: 32 } });
  expect(await errorOf(await open(folder, { device: "cpu" }), cases[family])).toBeLessThan(INT8_INPUTS);
});
