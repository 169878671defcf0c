import { spawnSync } from "node:child_process";
import { describe, expect, test, vi } from "vitest";
import type { GenerateOptions, Prompt } from "../../lib/index.js";
import { type Child, cleanExit, startProcess } from "../model/child.js";
import { checkpoint, open, roomy, share } from "../model/support.js";
import { cli, MAIN, piped, start } from "./support.js";

const folder = roomy();
const model = await share(folder);
const SHORT = ["--max-tokens", "12"];
const line = (text: string) => (text.endsWith("\n") ? text : `${text}\n`);
const answer = async (prompt: Prompt, options?: GenerateOptions) =>
  line((await model.generate(prompt, { maxTokens: 12, ...options })).text);
const until = (condition: () => boolean) => vi.waitUntil(condition, { timeout: 30_000, interval: 10 });
const replying = (child: Child) => until(() => child.output.stdout.length > 0);

/** These penalties make it repeat itself, and so never end its turn. */
const ENDLESS = ["--frequency-penalty=-2", "--presence-penalty=-2"];

describe("run", () => {
  test.each([
    [["Hi", "there"], "", "Hi there"],
    [[], "From 森\n", "From 森\n"],
    [["Read:"], "this", "Read:\n\nthis"],
    [["--", "--dash"], "", "--dash"],
  ])("answers the arguments %j and the input %j", async (args, stdin, prompt) => {
    expect(await piped(stdin, "run", folder, ...SHORT, ...args)).toEqual(cleanExit(await answer(prompt)));
  });

  test.each<[string, GenerateOptions]>([
    ["--raw", { raw: true }],
    [
      "--temperature 2 --seed 4 --top-k 40 --top-p 0.9 --min-p 0.1",
      { temperature: 2, seed: 4, topK: 40, topP: 0.9, minP: 0.1 },
    ],
    [
      "--repetition-penalty 0.7 --presence-penalty=-0.5 --frequency-penalty 0.2",
      { repetitionPenalty: 0.7, presencePenalty: -0.5, frequencyPenalty: 0.2 },
    ],
  ])("%s means what the options do", async (flags, options) => {
    const expected = await answer("Hi", options);
    expect(expected).not.toBe(await answer("Hi"));
    expect(await cli("run", folder, "Hi", ...SHORT, ...flags.split(" "))).toEqual(cleanExit(expected));
  });

  test("--stop may be repeated", async () => {
    const whole = await answer("Hi");
    const at = whole.search(/(?<=.)[a-z]/s);
    const flags = ["--stop", whole.charAt(at), "--stop", "never"];
    expect(await cli("run", folder, "Hi", ...SHORT, ...flags)).toEqual(cleanExit(line(whole.slice(0, at))));
  });

  test("--system, --stats and the flags for loading", async () => {
    const quantized = await open(folder, { quantize: 4, device: "cpu" });
    const { text, usage } = await quantized.chat({ system: "Brief", maxTokens: 12 }).send("Hi");
    const flags = "--system Brief --stats --quantize 4 --threads 1 --device cpu --context-length 64 --offline";
    expect(await cli("run", folder, "Hi", ...SHORT, ...flags.split(" "))).toEqual({
      code: 0,
      stdout: line(text),
      stderr: expect.stringMatching(
        `^Prompt: ${usage.promptTokens} tokens, .* Reply: ${usage.completionTokens} tokens, .*\n$`,
      ),
    });
  });

  test.each([
    [2, "topP", [folder, "Hi", "--top-p", "7"]],
    [1, "contextLength is 4", [folder, "Hi", "--context-length", "4"]],
    [1, "mamba", [checkpoint("llama-f32", { "config.json": { model_type: "mamba" } }), "Hi"]],
  ])("exits with %i and one line about %s", async (code, message, args) => {
    const stderr = expect.stringMatching(`^mlx-inference: .*${message}.*\n$`);
    expect(await cli("run", ...args)).toEqual({ code, stdout: "", stderr });
  });

  test("Ctrl-C ends the line, and exits with 130", async () => {
    const child = start("run", folder, "Hi", ...ENDLESS);
    child.process.stdin.end();
    await replying(child);
    child.process.kill("SIGINT");
    expect(await child.ended).toEqual(cleanExit(expect.stringMatching(/\n$/), 130));
  });

  test("stops when its reader leaves", async () => {
    const child = start("run", folder, "Hi", ...ENDLESS);
    child.process.stdin.end();
    await replying(child);
    child.process.stdout.destroy();
    expect(await child.ended).toMatchObject({ code: 0, stderr: "" });
  });
});

describe("chat", () => {
  test("answers each line that is not blank, with the history", async () => {
    const chat = model.chat({ system: "Brief", maxTokens: 12 });
    let expected = "";
    for (const message of ["One", "Two", "Three"]) expected += line((await chat.send(message)).text);
    expect(await piped("One\r\n\n  \nTwo\nThree", "chat", folder, "--system", "Brief", ...SHORT)).toEqual(
      cleanExit(expected),
    );
  });

  test("fails when piped lines outgrow the context", async () => {
    const outcome = await piped("One\nTwo\n", "chat", folder, "--context-length", "32", ...SHORT);
    expect(outcome).toEqual({ code: 1, stdout: await answer("One"), stderr: expect.stringContaining("contextLength") });
  });

  test("leaves after a failure though its input is still open", { timeout: 20_000 }, async () => {
    const child = start("chat", folder, "--context-length", "4");
    child.process.stdin.write("Hi\n");
    expect(await child.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("contextLength") });
  });

  test.each([
    ["during a reply", ENDLESS],
    ["while it waits for a line", ["--max-tokens", "1"]],
  ])("exits with 130 on Ctrl-C %s", { timeout: 20_000 }, async (_, flags) => {
    const child = start("chat", folder, ...flags);
    child.process.stdin.write("Hi\n");
    await replying(child);
    child.process.kill("SIGINT");
    expect(await child.ended).toMatchObject({ code: 130, stderr: "" });
  });

  const hasUtilLinuxScript = spawnSync("script", ["--version"]).status === 0;

  test.runIf(hasUtilLinuxScript).each([
    ["Ctrl-D", "\x04", 0],
    ["Ctrl-C", "\x03", 130],
  ])("on a terminal, Ctrl-C cancels a reply, and %s at the prompt leaves", async (_, key, code) => {
    const command = ["exec", process.execPath, MAIN, "chat", folder, ...ENDLESS];
    const terminal = startProcess("script", [
      "-qec",
      command.map((word) => JSON.stringify(word)).join(" "),
      "/dev/null",
    ]);
    const shown = () => terminal.output.stdout;
    const atPrompt = () => shown().endsWith("> \x1b[3G");
    await until(atPrompt);
    for (const message of ["Hi", "Again"]) {
      const before = shown().length;
      terminal.process.stdin.write(`${message}\r`);
      await until(() => shown().length > before + 50);
      terminal.process.stdin.write("\x03");
      await until(atPrompt);
    }
    terminal.process.stdin.write(key);
    expect((await terminal.ended).code).toBe(code);
  });
});
