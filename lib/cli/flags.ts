import type { Quantize } from "../index.js";
import { type Flag, UsageError } from "./command.js";

export function toggle(help: string): Flag<boolean> {
  return { help, parse: () => true };
}

function single<T>(
  placeholder: string,
  help: string,
  expected: string,
  read: (text: string) => T | undefined,
): Flag<T> {
  return {
    placeholder,
    help,
    parse(texts, flag) {
      const text = texts.at(-1) ?? "";
      const value = read(text);
      if (value === undefined) throw new UsageError(`${flag} must be ${expected}, but it is ${JSON.stringify(text)}.`);
      return value;
    },
  };
}

export function text(placeholder: string, help: string): Flag<string> {
  return single(placeholder, help, "text", (text) => text);
}

export function integer(help: string): Flag<number> {
  return single("n", help, "a whole number", (text) => (/^\d+$/.test(text) ? Number(text) : undefined));
}

export function number(help: string): Flag<number> {
  return single("x", help, "a number", (text) => (text.trim() && Number.isFinite(+text) ? +text : undefined));
}

/** In bytes, or with a unit: kB, MB, GB and TB count in thousands, and KiB and the like in 1,024s. */
export function size(help: string): Flag<number> {
  return single("size", help, "a size such as 500MB or 4GiB", (text) => {
    const [, amount, prefix = "", binary] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/.exec(text.toLowerCase()) ?? [];
    return amount ? Math.round(+amount * (binary ? 1024 : 1000) ** ["", ..."kmgt"].indexOf(prefix)) : undefined;
  });
}

export function choice<const T>(choices: T[], help: string): Flag<T> {
  return single(choices.join("|"), help, choices.join(" or "), (text) => choices.find((one) => `${one}` === text));
}

const FORMATS = new Map<string, Exclude<Quantize, number>>([
  ...[2, 3, 4, 5, 6, 8].map((bits) => [`${bits}`, { bits }] as const),
  ["mxfp4", { bits: 4, mode: "mxfp4" }],
  ...[2, 3, 4].map((bits) => [`trellis${bits}`, { bits, mode: "trellis" }] as const),
]);

export function quantization(help: string): Flag<Exclude<Quantize, number>> {
  const names = [...FORMATS.keys()].join(", ");
  return single("format", `${help}: ${names}`, `one of ${names}`, (text) => FORMATS.get(text));
}

export const cacheFlags = {
  cacheDir: text("folder", "Use this cache instead of the shared Hugging Face one"),
};

export const hubFlags = {
  offline: toggle("Use the cache only"),
  ...cacheFlags,
};

export const loadFlags = {
  quantize: quantization("Quantize while loading"),
  device: choice(["auto", "cpu", "gpu"], "Where to compute"),
  threads: integer("CPU threads"),
  memoryLimit: size("The most memory for the weights, activations and caches"),
  ...hubFlags,
};

export const samplingFlags = {
  maxTokens: integer("End a reply after this many tokens"),
  temperature: number("0 is greedy; the default is the model's own"),
  topK: integer("Sample from the n likeliest tokens"),
  topP: number("Sample from the likeliest tokens that add up to this probability"),
  minP: number("Drop tokens less than x times as likely as the best"),
  seed: integer("Make sampling repeatable"),
  stop: { placeholder: "text", help: "End a reply at this text; may be repeated", parse: (texts: string[]) => texts },
  repetitionPenalty: number("Scale down the logits of tokens already seen; 1 is off"),
  presencePenalty: number("Subtract from the logits of tokens already seen"),
  frequencyPenalty: number("Subtract from them once for each time they were seen"),
};

export const replyFlags = {
  system: text("text", "The system message"),
  stats: toggle("Print token counts and speeds on stderr"),
};
