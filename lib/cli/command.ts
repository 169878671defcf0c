import { parseArgs } from "node:util";

export class UsageError extends Error {}

export interface Flag<T> {
  help: string;
  /** What help calls the value. A flag without one is a switch. */
  placeholder?: string;
  /** Given every occurrence of the flag, in order. */
  parse(texts: string[], flag: string): T;
}

/** By option name: the key `topK` is the flag `--top-k`. */
export type Flags = Record<string, Flag<unknown>>;
export type Values<F extends Flags> = { [Key in keyof F]?: ReturnType<F[Key]["parse"]> };

export interface Command<F extends Flags = Flags> {
  /** The arguments, as help shows them. */
  usage: string;
  summary: string;
  details: string;
  flags: F;
  /** `signal` is aborted by Ctrl-C. */
  run(positionals: string[], values: Values<F>, signal: AbortSignal): Promise<void>;
}

export function defineCommand<F extends Flags>(command: Command<F>): Command {
  return command;
}

export function flagName(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function parseCommandLine(args: string[], flags: Flags) {
  const options = Object.fromEntries(
    Object.entries(flags).map(([key, flag]) => [
      flagName(key),
      { type: flag.placeholder ? "string" : "boolean", multiple: true } as const,
    ]),
  );
  let parsed: { values: Record<string, unknown>; positionals: string[] };
  try {
    parsed = parseArgs({
      args,
      options: { ...options, help: { type: "boolean", short: "h" } },
      allowPositionals: true,
    });
  } catch (error) {
    throw new UsageError((error as Error).message);
  }
  const values: Values<Flags> = {};
  for (const [key, flag] of Object.entries(flags)) {
    const texts = parsed.values[flagName(key)] as string[] | undefined;
    if (texts) values[key] = flag.parse(texts, `--${flagName(key)}`);
  }
  return { help: parsed.values.help === true, positionals: parsed.positionals, values };
}

/** The values that belong to one group of flags. */
export function pick<F extends Flags>(values: NoInfer<Values<F>>, flags: F): Values<F> {
  return Object.fromEntries(Object.entries(values).filter(([key]) => key in flags)) as Values<F>;
}

export function requireModel(model: string | undefined, example = "HuggingFaceTB/SmolLM2-360M-Instruct"): string {
  if (!model) throw new UsageError(`Name a model, such as ${example}.`);
  return model;
}

export function refuseExtra(extra: string[]): void {
  if (extra.length > 0) throw new UsageError(`Unexpected argument ${JSON.stringify(extra[0])}.`);
}
