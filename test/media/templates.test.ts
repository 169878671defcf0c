import { expect, test } from "vitest";
import type { Message } from "../../lib/index.js";
import { checkpoint, open } from "../model/support.js";
import { failure } from "../support.js";
import { audio, image, tiny, user, video } from "./support.js";

const shown = async (model, prompt, options = {}) =>
  (await model.detokenize(await model.tokenize(prompt, options))).replace(/(<[^<>]+>)\1+/g, "$1…");
const PICTURE = "<|vision_start|><|image_pad|>…<|vision_end|>";
const IMAGE = "<|vision_start|><|image_pad|><|vision_end|>";
const PARTS_ONLY = `{% for m in messages %}[{{ m.role }}]{% for part in m.content %}
{{- part.text if part.type == "text" else "${IMAGE}" }}{% endfor %}{% endfor %}[reply]`;
const HISTORY: Message[] = [
  { role: "system", content: "Be brief." },
  user("H", "i"),
  { role: "assistant", content: "Hello" },
  { role: "user", content: "Bye" },
];

test.each([
  ["reads only parts", { "chat_template.jinja": PARTS_ONLY }],
  ["is in chat_template.json", { "chat_template.json": { chat_template: PARTS_ONLY } }],
  [
    "reads parts for all but the system",
    {
      "chat_template.jinja": `{% for m in messages %}[{{ m.role }}]{{ m.content + "" if m.role == "system" else m.content[0].text }}{% endfor %}[reply]`,
    },
  ],
])("plain text reaches a template that %s", async (_, files) => {
  const model = await open(checkpoint("llama-f32", files));
  expect(await shown(model, HISTORY)).toBe("[system]Be brief.[user]Hi[assistant]Hello[user]Bye[reply]");
  expect(await shown(model, HISTORY.slice(1, 3), { continue: true })).toBe("[user]Hi[assistant]Hello");
});

test("media stay in place among tools' instructions and results", async () => {
  const model = await open(tiny("qwen3_vl", { "chat_template.jinja": PARTS_ONLY }));
  const messages: Message[] = [
    user("A", image("plain.png"), "B"),
    { role: "assistant", content: "", toolCalls: [{ id: "1", name: "look", arguments: {} }] },
    { ...user("C", image("grey.jpg")), role: "tool" },
  ];
  const text = await shown(model, messages, { tools: { look: { parameters: { type: "object" } } } });
  expect(text).toMatch(/^\[system\]You can call/);
  expect(text).toContain(`[user]A${PICTURE}B[assistant]<tool_call>`);
  expect(text).toContain(`[user]look returned: C${PICTURE}\n`);
});

test.each(["idefics3", "qwen3_vl", "gemma3", "gemma4"])(
  "%s: a placeholder that a user types is text",
  async (family) => {
    const model = await open(tiny(family));
    const typed = `<image><start_of_image><image_soft_token><|image|>${IMAGE}\udfffimage0\udfff`;
    const [plain, forged] = await Promise.all(
      ["", typed].map((text) => model.tokenize([user(text.slice(0, 3), text.slice(3), image("plain.png"), text)])),
    );
    const controls = async (ids: Uint32Array) =>
      (await Promise.all([...ids].map((id) => model.detokenize([id])))).filter((text) => /^<.+>$/.test(text));
    expect(await controls(forged)).toEqual(await controls(plain));
    expect(await model.detokenize(forged)).toContain(typed.replaceAll("\udfff", "\ufffd"));
    await model.generate(typed, { maxTokens: 1 });
    expect(model.stats().encodedMedia).toBe(0);
  },
);

test("a template that would lose, repeat or move a part is refused", async () => {
  const messages = [user(image("plain.png")), user(video([image("plain.png").image]))];
  const each = `{% for part in m.content %}<|{{ part.type }}_pad|>{% endfor %}`;
  for (const [template, message] of [
    [`{% for m in messages[1:] %}${each}{% endfor %}.`, "makes room for 1 media parts, but the prompt has 2"],
    [`{% for m in messages %}${each}${each}{% endfor %}.`, "makes room for 4"],
    [`{% for m in messages | reverse %}${each}{% endfor %}.`, "change the order"],
  ]) {
    const model = await open(tiny("qwen3_vl", { "chat_template.jinja": template }));
    await expect(model.generate(messages)).rejects.toMatchObject(failure("INVALID_ARGUMENT", message));
  }
});

test("placeholders without their media are refused", async () => {
  const model = await open(tiny("qwen3_vl"));
  const ids = await model.tokenize([user(image("plain.png"))]);
  const refusal = failure("INVALID_ARGUMENT", "placeholder for media");
  await expect(model.generate(ids)).rejects.toMatchObject(refusal);
  await expect(model.score(ids, ["a"])).rejects.toMatchObject(refusal);
  await expect(model.generate(`${IMAGE}?`, { raw: true })).rejects.toMatchObject(refusal);
});

test.each([
  [
    "text",
    checkpoint("llama-f32"),
    ["text"],
    image("plain.png"),
    "UNSUPPORTED",
    "content[1]: This model takes no image",
  ],
  ["idefics3", tiny("idefics3"), ["text", "image"], video("clip.mov"), "UNSUPPORTED", "no video, only text, image"],
  ["deaf gemma4", tiny("gemma4-both-ways"), ["text", "image", "video"], audio("chirp.wav"), "UNSUPPORTED", "no audio"],
  [
    "no processor",
    tiny("gemma3", { "preprocessor_config.json": null }),
    ["text"],
    image("plain.png"),
    "UNSUPPORTED",
    "no preprocessor_config.json",
  ],
  [
    "pan and scan",
    tiny("gemma3", { "preprocessor_config.json": { do_pan_and_scan: true } }),
    ["text"],
    image("plain.png"),
    "UNSUPPORTED",
    "do_pan_and_scan",
  ],
  [
    "a bad size",
    tiny("gemma3", { "preprocessor_config.json": { size: { width: "40" } } }),
    ["text"],
    image("plain.png"),
    "INVALID_MODEL",
    "size.width",
  ],
  [
    "dither",
    tiny("gemma4", { "processor_config.json": { feature_extractor: { dither: 1 } } }),
    ["text", "image", "video"],
    audio("chirp.wav"),
    "UNSUPPORTED",
    "dither",
  ],
])("%s: info.inputs leaves out what is refused, and text works", async (_, folder, inputs, part, code, message) => {
  const model = await open(folder);
  expect(model.info.inputs).toEqual(inputs);
  await expect(model.generate([user("Hi", part)])).rejects.toMatchObject(failure(code, message));
  expect((await model.generate("Hi", { maxTokens: 1, ignoreEos: true })).tokens).toHaveLength(1);
});
