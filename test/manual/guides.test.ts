import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support.js";
import { createWorkspace } from "./workspace.js";

/** The reference holds only declarations, and test/package/ runs Electron. */
const SKIPPED = ["api.md", "electron.md"];
/** A block that cannot run by its nature opens with "```js fragment". */
const BLOCK = /^ *```(js|ts)\b(?! fragment).*\n([\s\S]*?)^ *```$/gm;
const IMPORT = /^ *import (?:\{([^}]*)\}|(.+)) from (".+");/gm;
const END = "The page ran to its end.";

/** One program, in which each block sees the names of those before it, and may declare them again. */
function programOf(blocks: string[]): string {
  const imports = new Set<string>();
  const bodies = blocks.map((block) =>
    block.replace(IMPORT, (_, names: string | undefined, whole: string, from: string) => {
      const clauses = names?.match(/[^\s,][^,]*[^\s,]|\w/g)?.map((name) => `{ ${name} }`) ?? [whole];
      for (const clause of clauses) imports.add(`import ${clause} from ${from};`);
      return "";
    }),
  );
  return [...imports, bodies.join("{\n"), `console.log("${END}");`, "}".repeat(blocks.length - 1)].join("\n");
}

const guides = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md") && !SKIPPED.includes(name));
const pages = ["README.md", ...guides.map((name) => `docs/${name}`)]
  .map((page) => [page, [...readFileSync(join(ROOT, page), "utf8").matchAll(BLOCK)]] as const)
  .filter(([, blocks]) => blocks.length > 0);

const { folder, node } = await createWorkspace();

test.each(pages)("%s", async (page, blocks) => {
  const name = basename(page, ".md");
  const typed = blocks.some(([, language]) => language === "ts");
  writeFileSync(join(folder, `${name}.${typed ? "mts" : "mjs"}`), programOf(blocks.map(([, , code]) => code)));
  if (typed) await node(join(ROOT, "node_modules/.bin/tsc"), "--noCheck", "--module", "nodenext", `${name}.mts`);
  const { stdout, stderr } = await node(`${name}.mjs`);
  expect(stderr).toBe("");
  expect(stdout).toContain(END);
  expect(stdout).not.toMatch(/^(undefined|NaN)\b|\b(undefined|NaN)$/m);
});
