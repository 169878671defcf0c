import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { ROOT } from "../support.js";

export interface Outcome {
  /** The exit code, or the signal that ended the process. */
  code: number | string;
  stdout: string;
  stderr: string;
}

export interface Child {
  process: ChildProcessWithoutNullStreams;
  /** What it has printed so far. */
  output: Omit<Outcome, "code">;
  ended: Promise<Outcome>;
}

export function startProcess(command: string, args: string[], env: NodeJS.ProcessEnv = {}): Child {
  const child = spawn(command, args, { cwd: ROOT, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code, signal]) => ({ code: code ?? signal, ...output }));
  return { process: child, output, ended };
}

export const startNode = (args: string[], env?: NodeJS.ProcessEnv) => startProcess(process.execPath, args, env);

/** A CommonJS script that runs `body`, which may await, with the built package's exports and these constants in scope. */
export function script(body: string, constants: Record<string, unknown> = {}): string {
  return `
    const { loadModel, systemInfo, InferenceError, Tensor } = require(${JSON.stringify(ROOT)});
    const { ${Object.keys(constants)} } = ${JSON.stringify(constants)};
    (async () => { ${body} })();`;
}

export function runScript(body: string, constants?: Record<string, unknown>, env?: NodeJS.ProcessEnv) {
  return startNode(["--expose-gc", "-e", script(body, constants)], env).ended;
}

export const cleanExit = (stdout: unknown = "", code = 0) => ({ code, stdout, stderr: "" });
