import { type Outcome, startNode } from "../model/child.js";

export const MAIN = "dist/cli/main.js";

export const start = (...args: string[]) => startNode([MAIN, ...args]);

export function piped(stdin: string, ...args: string[]): Promise<Outcome> {
  const child = start(...args);
  child.process.stdin.end(stdin);
  return child.ended;
}

export const cli = (...args: string[]) => piped("", ...args);
