import { anything, checkOptions } from "../checks.js";
import type { SharedV4ProviderOptions, SharedV4Warning } from "./spec.js";

export interface Call {
  providerOptions?: SharedV4ProviderOptions;
  headers?: Record<string, string | undefined>;
}

export const identity = (modelId: string) => ({ specificationVersion: "v4", provider: "mlx", modelId }) as const;

export const unsupported = (feature: string, details: string): SharedV4Warning => ({
  type: "unsupported",
  feature,
  details,
});

/** The SDK adds a user agent to every call by itself. */
export function headerWarnings({ headers = {} }: Call): SharedV4Warning[] {
  const given = Object.entries(headers).some(([name, value]) => value !== undefined && !/^user-agent$/i.test(name));
  return given ? [unsupported("headers", "The model runs in this process, so there is no request to carry them.")] : [];
}

/** `providerOptions.mlx`. Only the names are checked here, since the library checks the values. */
export function ownOptions<Options>({ providerOptions }: Call, names: readonly (keyof Options & string)[]): Options {
  const rules = Object.fromEntries(names.map((name) => [name, anything]));
  return checkOptions(providerOptions?.mlx, rules, "providerOptions.mlx") as Options;
}

export const bytesOf = (data: Uint8Array | string) => (typeof data === "string" ? Buffer.from(data, "base64") : data);
