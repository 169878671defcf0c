import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withProgress } from "../../lib/cli/progress-bar.js";
import { needs } from "../audio/support.js";
import { newFolder } from "../model/support.js";
import { pathOf, REAL, TINY } from "../speech/support.js";
import { cli, start } from "./support.js";

needs("pocketsphinx-testdata");
const transcribe = (...args: string[]) => cli("transcribe", TINY, ...args);

test("a file piped to stdin gives its text", async () => {
  const child = start("transcribe", TINY, "-", "--no-vad");
  child.process.stdin.end(readFileSync(pathOf(0)));
  expect(await child.ended).toEqual({ code: 0, stdout: `${REAL.clips[0].greedy.text.trim()}\n`, stderr: "" });
});

test("the output's extension picks the format", async () => {
  const output = join(newFolder(), "talk.SRT");
  expect(await transcribe(pathOf(1), "--output", output, "--quantize", "8", "--fit-window")).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
  expect(readFileSync(output, "utf8")).toMatch(/^1\n00:00:00,\d{3} --> 00:00:02,\d{3}\nHe was/);
});

test("the flags reach the model", async () => {
  const flags = [
    "--format",
    "json",
    "--words",
    "--beams",
    "2",
    "--language",
    "English",
    "--prompt",
    REAL.initialPrompt,
  ];
  const { language, segments } = JSON.parse((await transcribe(pathOf(0), ...flags)).stdout);
  expect(language).toBe("en");
  expect(segments[0].words[1].text).toBe(" Mister");
});

test("a failure leaves the output as it was, and a wrong output is found first", async () => {
  const output = join(newFolder(), "kept.txt");
  writeFileSync(output, "kept");
  const failed = (code: number, message: string) => ({ code, stdout: "", stderr: expect.stringContaining(message) });
  expect(await transcribe("absent.wav", "--output", output)).toEqual(failed(1, "absent.wav"));
  expect(await transcribe(output, "--output", output)).toEqual(failed(2, "the recording itself"));
  expect(await transcribe(pathOf(1), "--output", join(output, "a/b.txt"))).toEqual(failed(1, "Cannot write"));
  expect(readFileSync(output, "utf8")).toBe("kept");
});

test("a log gets a line for each tenth of a long recording", async () => {
  const lines: string[] = [];
  const log = { write: (line: string) => lines.push(line) };
  await withProgress(async (onProgress) => {
    for (let seconds = 30; seconds <= 7200; seconds += 30) onProgress({ seconds, totalSeconds: 7200 });
  }, log);
  expect(lines).toHaveLength(11);
  expect(lines[1]).toBe("Transcribing  10%  12:00 of 02:00:00\n");
});
