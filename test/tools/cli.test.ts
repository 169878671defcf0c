import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, piped } from "../cli/support.js";
import { newFolder } from "../model/support.js";
import { puppet } from "./puppet.js";

const folder = await puppet(["Two and", " two.", "</think>", "\n\n", "[4]"], [], '{{ "<think>\\n" }}{# </think> #}');

function saved(text: string): string {
  const path = join(newFolder(), "schema.json");
  writeFileSync(path, text);
  return path;
}

test("run and chat print the reasoning on stderr", async () => {
  const thought = { code: 0, stdout: "[4]\n", stderr: "Two and two.\n\n" };
  expect(await cli("run", folder, "Hi")).toMatchObject(thought);
  expect(await piped("Hi\n", "chat", folder, "--reasoning", "on")).toMatchObject(thought);
  expect(await cli("run", folder, "Hi", "--reasoning-tokens", "1")).toMatchObject({
    code: 0,
    stderr: "Two and\n\n",
  });
  expect(await piped("Hi\n", "chat", folder, "--reasoning", "off")).toMatchObject({ code: 0, stderr: "" });
});

test("run --schema prints JSON, or else fails", async () => {
  const schema = saved('\ufeff{\r\n"type": "array", "items": {"const": 5}, "minItems": 1, "maxItems": 1}\r\n');
  expect(await cli("run", folder, "Hi", "--schema", schema)).toMatchObject({ code: 0, stdout: "[5]\n" });
  for (const [args, code, message] of [
    [["--schema", schema, "--max-tokens", "5"], 1, "cut short"],
    [["--schema", saved("{type: 1}")], 2, "schema.json is not one"],
    [["--schema", join(newFolder(), "none")], 2, "ENOENT"],
    [["--schema", saved("null")], 2, "schema must be"],
    [["--reasoning", "off", "--reasoning-tokens", "5"], 2, "Leave one out"],
  ] as const) {
    expect(await cli("run", folder, "Hi", ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  }
});
