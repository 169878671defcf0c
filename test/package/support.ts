import { spawn } from "node:child_process";
import { once } from "node:events";
import { linkSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, inject, onTestFinished } from "vitest";
import { createApp } from "./app.js";

export const places = inject("places");
export const PACKAGE = "node_modules/mlx-inference";
export const installed = join(places.app, PACKAGE);

/** A program that package.json in this folder pins. */
export const tool = (name: string) => join(__dirname, "node_modules", ".bin", name);

/** By default in the installed app, with no compiler, Python or ffmpeg on the PATH. */
export async function run([program, ...args]: string[], cwd = places.app, extra: NodeJS.ProcessEnv = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VITEST|NODE_ENV$|NODE_PATH$)/.test(name));
  const env = { ...Object.fromEntries(inherited), PATH: places.bin, NO_COLOR: "1", ...extra };
  const child = spawn(program as string, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const read = async (stream: typeof child.stdout) => (await stream.setEncoding("utf8").toArray()).join("");
  const [stdout, stderr, [code, signal]] = await Promise.all([
    read(child.stdout),
    read(child.stderr),
    once(child, "close"),
  ]);
  return { code: code ?? signal, stdout, stderr };
}

export async function succeed(...args: Parameters<typeof run>) {
  const outcome = await run(...args);
  expect(outcome.code, outcome.stdout + outcome.stderr).toBe(0);
  return outcome;
}

/** Runs a program that prints JSON and nothing else. */
export async function report(...args: Parameters<typeof run>) {
  const { stdout, stderr } = await succeed(...args);
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

/** What app/exercise.cjs returns. */
export const EXERCISED = {
  text: expect.stringContaining("Paris"),
  object: { city: expect.any(String) },
  nearest: "A kitten sleeps on the sofa.",
  transcript: expect.stringMatching(/^good morning\W+this is a test\W*$/i),
  speechStart: expect.toSatisfy((seconds) => seconds > 1.5 && seconds < 2.5),
};

/** What app/first-use.cjs prints when every call fails alike, before any download. */
export const refusal = (message: RegExp) => ({
  requests: 0,
  outcomes: [expect.stringMatching(new RegExp(`^NATIVE_LOAD_FAILED: .*${message.source}`, message.flags))],
});

/** Removed when the test ends. */
export function newFolder(): string {
  const folder = mkdtempSync(join(places.scratch, "test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const newApp = () => createApp(newFolder(), places.speech);

/** Relative to the folder. */
export const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)));

/** The installed app without some files. The rest are hard links, so they must not be written to. */
export function appWithout(unwanted: RegExp): string {
  const folder = newFolder();
  for (const path of filesIn(places.app).filter((path) => !unwanted.test(path))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    linkSync(join(places.app, path), join(folder, path));
  }
  return folder;
}
