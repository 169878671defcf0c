import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

const ROOT = join(__dirname, "..");

/**
 * The tokenizer's thread, the command line and the child processes of some tests run the compiled code. Another run may
 * be reading it, so only the files that changed are replaced, each in one step.
 */
export function setup() {
  mkdirSync(join(ROOT, ".cache"), { recursive: true });
  const fresh = mkdtempSync(join(ROOT, ".cache", "dist-"));
  try {
    execFileSync("npx", ["tsc", "--noCheck", "--outDir", fresh], { cwd: ROOT, stdio: "inherit" });
    for (const name of readdirSync(fresh, { recursive: true, encoding: "utf8" })) {
      const [from, to] = [join(fresh, name), join(ROOT, "dist", name)];
      if (statSync(from).isDirectory() || (existsSync(to) && readFileSync(to).equals(readFileSync(from)))) continue;
      mkdirSync(dirname(to), { recursive: true });
      renameSync(from, to);
    }
  } finally {
    rmSync(fresh, { recursive: true });
  }
}
