import { spawnSync } from "node:child_process";

/** Runs a program to its end. Its output stays hidden unless it fails. */
export function execute(program, args, options = {}) {
  const result = spawnSync(program, args.map(String), { encoding: "utf8", maxBuffer: 2 ** 28, ...options });
  if (result.error) throw new Error(`Could not run ${program}; is it installed?`, { cause: result.error });
  if (result.status !== 0) {
    const output = `${result.stdout}\n${result.stderr}`.trim().slice(-4000);
    throw new Error(`${[program, ...args].join(" ")} ended with ${result.signal ?? result.status}:\n${output}`);
  }
  return result;
}

/** Runs a script in a fresh Node process. It gets `job` as its one argument, and prints its result last, both as JSON. */
export function executeScript(path, job) {
  const { stdout } = execute(process.execPath, [path, JSON.stringify(job)]);
  return JSON.parse(stdout.trim().split("\n").at(-1));
}
