import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { HALF, ID, MockHub, sendHalf } from "../hub/mock-hub.js";
import { cli, start } from "./support.js";

test("--version", async () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(await cli("--version")).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
});

test.each(["run", "chat", "transcribe", "embed", "serve", "fit", "bench", "pull", "list", "remove", "doctor"])(
  "%s has help, and its flags are in the manual",
  async (name) => {
    expect((await cli("--help")).stdout).toContain(`\n  ${name} `);
    const { code, stdout } = await cli(name, "--help");
    expect(code).toBe(0);
    expect(stdout).toContain(`Usage: mlx-inference ${name}`);
    for (const [flag] of stdout.matchAll(/--[a-z-]+/g)) expect(readFileSync("docs/cli.md", "utf8")).toContain(flag);
  },
);

test.each([
  [[], "Name a command"],
  [["constructor"], "no command"],
  [["pull"], "Name a model"],
  [["pull", ID, "extra"], "extra"],
  [["pull", ID, "--temperature", "1"], "--temperature"],
  [["pull", "acme/a--b"], "owner/name"],
  [["list", "--offline"], "--offline"],
  [["chat", ID, "--raw"], "--raw"],
  [["transcribe", ID], "Name an audio file"],
  [["transcribe", ID, "a.wav", "--format", "ass"], "--format must be"],
  [["transcribe", ID, "a.wav", "--context-length", "9"], "--context-length"],
  [["run", ID], "Give a prompt"],
  [["run", ID, "hi", "--raw", "--system", "x"], "--system"],
  [["run", ID, "hi", "--top-k", "1.5"], "--top-k must be a whole number"],
  [["run", ID, "hi", "--top-p", ""], "--top-p must be a number"],
  [["run", ID, "hi", "--quantize", "7"], "--quantize must be one of 2, 3, 4"],
])("%j is a usage error", async (args, message) => {
  const hub = await MockHub.start();
  expect(await cli(...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  expect(hub.requests).toEqual([]);
});

test("pull, list and remove", async () => {
  const hub = await MockHub.start();
  const cacheDir = ["--cache-dir", join(hub.home, "mine")];
  expect(await cli("pull", ID, "--offline")).toMatchObject({ code: 1, stderr: expect.stringContaining("offline") });
  expect(await cli("pull", ID, ...cacheDir)).toEqual({
    code: 0,
    stdout: `${join(hub.home, "mine/models--acme--tiny/snapshots", hub.commit)}\n`,
    stderr: expect.stringMatching(/^(Downloading[ -~]+\n)*Downloading 100% {2}1.0 MB of 1.0 MB\n$/),
  });
  expect((await cli("list", ...cacheDir)).stdout).toMatch(/^acme\/tiny +1.0 MB\n$/);
  expect(JSON.parse((await cli("list", "--json", ...cacheDir)).stdout)).toMatchObject([{ source: ID, complete: true }]);
  expect(await cli("remove", ID, ...cacheDir)).toEqual({ code: 0, stdout: "", stderr: "" });
  expect((await cli("remove", ID, ...cacheDir)).code).toBe(1);
  expect((await cli("list", "--json", ...cacheDir)).stdout).toBe("[]\n");
});

test("Ctrl-C ends a pull with 130, and keeps what has arrived", async () => {
  const hub = await MockHub.start();
  hub.onWeights((response) => sendHalf(response));
  const child = start("pull", ID);
  await vi.waitFor(() => expect(statSync(hub.partialWeights).size).toBe(HALF), 20_000);
  child.process.kill("SIGINT");
  expect(await child.ended).toMatchObject({ code: 130, stdout: "" });
  expect((await cli("list")).stdout).toMatch(/50\d kB {2}incomplete/);
});

test("a closed pipe is no error", async () => {
  const child = start("--help");
  child.process.stdout.destroy();
  expect(await child.ended).toMatchObject({ code: 0, stderr: "" });
});
