import { once } from "node:events";
import { expect, test } from "vitest";
import { cli, piped, start } from "../cli/support.js";
import { changed, fixture, openEmbedder } from "./support.js";

const folder = fixture("qwen3-last");
const parse = (stdout: string) => stdout.split(/(?<=\n)/).map((line) => Float32Array.from(JSON.parse(line)));

test("each argument gives a line, with the library's exact values", async () => {
  const flags = ["--role", "query", "--dimensions", "8", "--pooling", "last"];
  const { stdout, ...outcome } = await cli(
    "embed",
    changed("qwen3-last", { "1_Pooling": null }),
    "a\nb",
    "no",
    ...flags,
  );
  expect(outcome).toEqual({ code: 0, stderr: "" });
  const embedder = await openEmbedder(folder);
  expect(parse(stdout)).toEqual(await embedder.embed(["a\nb", "no"], { role: "query", dimensions: 8 }));
});

test("each line of stdin gives one too, blank or not, whatever its ending", async () => {
  const { stdout } = await piped("\ufeffé\r\n\r\nyes\nno", "embed", folder);
  expect(parse(stdout)).toEqual(await (await openEmbedder(folder)).embed(["é", "", "yes", "no"]));
});

test("a line is answered before the next is sent", async () => {
  const child = start("embed", folder);
  child.process.stdin.write("yes\n");
  await once(child.process.stdout, "data");
  child.process.kill("SIGINT");
  const { code, stdout } = await child.ended;
  expect([code, parse(stdout).length]).toEqual([130, 1]);
});

test("a line that is too long is named, after the vectors before it", async () => {
  const { stdout, ...outcome } = await piped(`a\n${"a ".repeat(400)}\nb\n`, "embed", folder, "--overflow", "error");
  expect(outcome).toEqual({ code: 1, stderr: expect.stringContaining("Line 2 is longer than the 300 tokens") });
  expect(parse(stdout)).toHaveLength(1);
});
