import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { expect, test, vi } from "vitest";
import { cli, MAIN } from "../cli/support.js";
import { startNode } from "../model/child.js";
import { checkpoint } from "../model/support.js";
import { fixture } from "../retrieval/support.js";
import { HI, refused } from "./support.js";

const EMBEDDER = fixture("bert-mean");

test.each([
  ["SIGTERM", 0],
  ["SIGINT", 130],
] as const)("it serves models of several kinds, with a key from the environment, until %s", async (signal, code) => {
  const models = [`chat=${checkpoint("llama-f32")}`, EMBEDDER, "--reranker", `rank=${fixture("bert-reranker")}`];
  const child = startNode([MAIN, "serve", ...models, "--port", "0", "--context-length", "64"], {
    MLX_INFERENCE_API_KEY: "key",
  });
  await vi.waitFor(() => expect(child.output.stdout).toMatch(/^Serving .* at http:\/\/127.0.0.1:\d+\/v1\n$/), 30_000);
  const client = new OpenAI({ baseURL: /http\S+/.exec(child.output.stdout)[0], apiKey: "key" });
  expect((await client.models.list()).data).toMatchObject([
    { id: "chat", kind: "language" },
    { id: EMBEDDER, kind: "embedder" },
    { id: "rank", kind: "reranker" },
  ]);
  const { usage } = await client.chat.completions.create({ model: "chat", messages: HI, ignore_eos: true } as never);
  expect(usage.total_tokens).toBe(64);
  await expect(client.withOptions({ apiKey: "other" }).models.list()).rejects.toMatchObject(refused(401, null));
  child.process.kill(signal);
  expect(await child.ended).toMatchObject({ code, stderr: "" });
});

test.each([
  [[], "Name a model"],
  [[EMBEDDER, EMBEDDER], "Two models"],
  [[EMBEDDER, "--context-length", "64"], "--context-length is for language models"],
])("usage error %#", async (args, message) => {
  expect(await cli("serve", ...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("its flags are in the manual", async () => {
  const flags = (await cli("serve", "--help")).stdout.match(/--[a-z-]+/g);
  expect(flags.filter((flag) => !readFileSync("docs/cli.md", "utf8").includes(flag))).toEqual([]);
});
