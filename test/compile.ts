import { execFileSync } from "node:child_process";

/** The tokenizer's thread, the command line and the child processes of some tests run the compiled code. */
export function setup() {
  execFileSync("npx", ["tsc", "--noCheck"], { stdio: "inherit" });
}
