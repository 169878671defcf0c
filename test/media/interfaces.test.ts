import { pathToFileURL } from "node:url";
import { generateText } from "ai";
import { describe, expect, test } from "vitest";
import { download, estimate } from "../../lib/index.js";
import { features, mlx } from "../ai-sdk/support.js";
import { needs } from "../audio/support.js";
import { cli, piped } from "../cli/support.js";
import { ID, MODEL, MockHub } from "../hub/mock-hub.js";
import { checkpoint, share } from "../model/support.js";
import { refused, shareServer } from "../server/support.js";
import { failure } from "../support.js";
import { audio, bytesOf, dataUrlOf, image, pathOf, tiny, user, video } from "./support.js";

needs("ffmpeg");
const folder = tiny("gemma4", { "processor_config.json": { image_processor: { max_soft_tokens: 280 } } });
const model = await share(folder);
const { client } = await shareServer({ models: { seeing: model, blind: await share(checkpoint("llama-f32")) } });
const reply = (...parts) => model.generate([user(...parts)], { maxTokens: 8, logprobs: 0 });

describe("the command line", () => {
  const files = ["--image", pathOf("plain.png"), "--video", pathOf("clip.mov"), "--audio", pathOf("chirp.wav")];
  const flags = [...files, ..."--image-tokens 140 --fps 1 --max-frames 2 --max-tokens 8 --stats".split(" ")];
  const parts = [
    image("plain.png", { maxTokens: 140 }),
    video("clip.mov", { fps: 1, maxFrames: 2 }),
    "Hi",
    audio("chirp.wav"),
  ];

  test("run attaches files, and chat does to its first message", async () => {
    const chat = model.chat({ maxTokens: 8 });
    const [first, second] = [await chat.send(user(...parts).content), await chat.send("More")];
    const stderr = ({ usage }) => expect.stringContaining(`${usage.promptTokens}`);
    expect(await cli("run", folder, "Hi", ...flags)).toEqual({
      code: 0,
      stdout: `${first.text}\n`,
      stderr: stderr(first),
    });
    const stdout = `${first.text}\n${second.text}\n`;
    expect(await piped("Hi\nMore\n", "chat", folder, ...flags)).toEqual({ code: 0, stdout, stderr: stderr(second) });
  });

  test.each([
    [["--image", "absent.png"], 1, "absent.png): There is no such file"],
    [["--image", "a.png", "--raw"], 2, "--raw turns off"],
    [["--image", "a.png", "--fps", "1"], 2, "need --video"],
    [["--image-tokens", "9"], 2, "needs --image"],
  ])("run %j fails", async (args, code, message) => {
    expect(await cli("run", folder, "Hi", ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });
});

describe("the server", () => {
  const ask = (content, name = "seeing", more = {}) =>
    client.chat.completions.create({ model: name, messages: [{ role: "user", content }], max_tokens: 8, ...more });
  const picture = (url: string, detail?: string) => ({ type: "image_url", image_url: { url, detail } });

  test("takes images, video and sound", async () => {
    const content = [
      picture(dataUrlOf("plain.png"), "low"),
      { type: "text", text: "Hi" },
      { type: "video_url", video_url: { url: dataUrlOf("animated.gif") } },
      { type: "input_audio", input_audio: { data: bytesOf("chirp.wav").toString("base64"), format: "wav" } },
    ];
    const { choices, usage } = await ask(content, "seeing", { logprobs: true });
    const wanted = await reply(image("plain.png", { maxTokens: 140 }), "Hi", video("animated.gif"), audio("chirp.wav"));
    expect(usage?.prompt_tokens).toBe(wanted.usage.promptTokens);
    expect(choices[0].message.content).toBe(wanted.text);
  });

  test("a schema's description leaves the image in its message", async () => {
    const json_schema = { name: "a", description: "Say it.", schema: { type: "boolean" } };
    const { usage } = await ask([picture(dataUrlOf("plain.png"))], "seeing", {
      response_format: { type: "json_schema", json_schema },
    });
    expect(usage?.prompt_tokens).toBe((await model.tokenize([user(image("plain.png"), "\n\nSay it.")])).length);
  });

  test.each([
    [picture("https://example.invalid/a.png"), "seeing", "messages[0].content[0].image_url.url", "fetches nothing"],
    [
      picture(pathToFileURL(pathOf("plain.png")).href),
      "seeing",
      "messages[0].content[0].image_url.url",
      "opens no file",
    ],
    [picture("data:image/png;base64,AAAA"), "seeing", "messages", "[0].content[0]: The image does not start like"],
    [picture(dataUrlOf("plain.png")), "blind", null, "takes no image"],
  ])("refuses what it cannot read: %#", async (part, name, param, message) => {
    await expect(ask([part], name)).rejects.toMatchObject(refused(400, param, message));
  });
});

describe("the AI SDK", () => {
  const file = (mediaType: string, name: string, mlx?: object) => ({
    type: "file",
    mediaType,
    data: bytesOf(name),
    providerOptions: mlx && { mlx },
  });

  test("files reach the model, with their own options", async () => {
    const content = [
      { type: "image", image: dataUrlOf("plain.png"), providerOptions: { mlx: { maxTokens: 70 } } },
      { type: "text", text: "Hi" },
      file("video/quicktime", "clip.mov", { maxFrames: 2 }),
      file("audio/wav", "chirp.wav"),
    ];
    const { text, usage } = await generateText({
      model: mlx(model),
      messages: [{ role: "user", content }],
      maxOutputTokens: 8,
    });
    const wanted = await reply(
      image("plain.png", { maxTokens: 70 }),
      "Hi",
      video("clip.mov", { maxFrames: 2 }),
      audio("chirp.wav"),
    );
    expect([text, usage.inputTokens]).toEqual([wanted.text, wanted.usage.promptTokens]);
    const pdf = [{ role: "user", content: [file("application/pdf", "chirp.wav")] }];
    await expect(generateText({ model: mlx(model), messages: pdf })).rejects.toMatchObject(
      failure("UNSUPPORTED", "reads only text, image"),
    );
  });

  test("a tool's image is shown", async () => {
    const screenshot = {
      type: "file",
      mediaType: "image/png",
      data: { type: "data", data: bytesOf("sign.png").toString("base64") },
    };
    const call = { toolCallId: "1", toolName: "look" };
    const prompt = [
      { role: "user", content: [{ type: "text", text: "Look." }] },
      { role: "assistant", content: [{ type: "tool-call", ...call, input: {} }] },
      { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "content", value: [screenshot] } }] },
    ];
    const before = model.stats().encodedMedia as number;
    const { warnings } = await mlx(model).doGenerate({ prompt, maxOutputTokens: 1 });
    expect([features(warnings), model.stats().encodedMedia]).toEqual([[], before + 1]);
  });
});

test.each(["optiq_vision.safetensors", "optiq/optiq_vision.safetensors"])(
  "a download brings the processors and %s",
  async (sidecar) => {
    const hub = await MockHub.start();
    const processors = ["processor", "preprocessor", "video_preprocessor"].map((name) => [
      `${name}_config.json`,
      `{"${name}":1}`,
    ]);
    const files = { ...MODEL, ...Object.fromEntries(processors), [sidecar]: "weights" };
    hub.publish({ ...files, "example.png": "unused" });
    await download(ID);
    expect(hub.fetchedFiles()).toEqual(Object.keys(files).sort());
  },
);

test("an estimate counts the encoders", async () => {
  const [seeing, blind] = await Promise.all([estimate(folder), estimate(checkpoint("llama-f32"))]);
  expect(seeing.encoderBytes).toBeGreaterThan(0);
  expect(blind.encoderBytes).toBe(0);
  expect(seeing.peakBytes).toBeGreaterThan(seeing.weightBytes + seeing.encoderBytes);
  expect((await cli("fit", folder)).stdout).toMatch(/^Encoders: +[\d.]+ [kM]B/m);
});
