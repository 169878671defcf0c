#!/usr/bin/env node
import { InferenceError } from "../index.js";
import { parseCommandLine, refuseExtra, UsageError } from "./command.js";
import { bench } from "./commands/bench.js";
import { chat } from "./commands/chat.js";
import { convert } from "./commands/convert.js";
import { doctor } from "./commands/doctor.js";
import { embed } from "./commands/embed.js";
import { fit } from "./commands/fit.js";
import { list } from "./commands/list.js";
import { pull } from "./commands/pull.js";
import { remove } from "./commands/remove.js";
import { run } from "./commands/run.js";
import { serve } from "./commands/serve.js";
import { setup } from "./commands/setup.js";
import { transcribe } from "./commands/transcribe.js";
import { worker } from "./commands/worker.js";
import { commandHelp, overallHelp } from "./help.js";
import { print, printError } from "./terminal.js";

const EXIT = { success: 0, failure: 1, usage: 2, interrupted: 130 };
const commands = new Map(
  Object.entries({
    run,
    chat,
    transcribe,
    embed,
    serve,
    worker,
    fit,
    convert,
    bench,
    pull,
    list,
    remove,
    setup,
    doctor,
  }),
);

async function dispatch([name, ...args]: string[], signal: AbortSignal): Promise<void> {
  if (name === undefined) throw new UsageError(`Name a command: ${[...commands.keys()].join(", ")}.`);
  if (["--help", "-h", "--version"].includes(name)) {
    refuseExtra(args);
    const text = name === "--version" ? `${require("../../package.json").version}\n` : overallHelp(commands);
    return print(process.stdout, text);
  }
  const command = commands.get(name);
  if (!command) throw new UsageError(`There is no command ${JSON.stringify(name)}.`);
  const { help, positionals, values } = parseCommandLine(args, command.flags);
  if (help) return print(process.stdout, commandHelp(name, command));
  await command.run(positionals, values, signal);
}

/** Returns the exit code. */
function report(error: unknown, name = ""): number {
  if (error instanceof UsageError) {
    printError(`${error.message}\nSee: mlx-inference ${commands.has(name) ? `${name} ` : ""}--help`);
    return EXIT.usage;
  }
  if (error instanceof InferenceError) {
    printError(error.message);
    return error.code === "INVALID_ARGUMENT" ? EXIT.usage : EXIT.failure;
  }
  printError((error as Error | undefined)?.stack ?? String(error));
  return EXIT.failure;
}

const stopping = new AbortController();

function stop(exitCode: number): void {
  if (stopping.signal.aborted) return;
  process.exitCode = exitCode;
  stopping.abort();
}

// Only once, so that a second Ctrl-C ends the process without waiting.
process.once("SIGINT", () => stop(EXIT.interrupted));
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return stop(EXIT.success);
  if (!stopping.signal.aborted) printError(`Cannot write the output: ${error.message}`);
  stop(EXIT.failure);
});
// With stderr gone there is nowhere to report to, and the answer may still be wanted.
process.stderr.on("error", () => {});

dispatch(process.argv.slice(2), stopping.signal).catch((error) => {
  if (!stopping.signal.aborted) process.exitCode = report(error, process.argv[2]);
});
